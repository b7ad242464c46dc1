// The distributions that only PyTorch's override uses. Each turns one word into one value.
#pragma once
#include "uniform.cuh"

namespace gpugauss {

// 1 if the word's 53-bit uniform is below p. It compares integers, since many GPUs are slow at
// double precision.
template <class Element, class Real = Working<Element>>
struct Bernoulli {
  u64 threshold;
  GPUGAUSS_INLINE Bernoulli(double p) : threshold(ceil(times(p, 0x1p53))) {}
  GPUGAUSS_INLINE Real operator()(u64 word, u32) const { return word >> 11 < threshold; }
};

// -scale * ln(u), from 2.7e-20 to 45.1 times the scale. For u > 1/2 it uses 1 - u, for precision.
template <class Element, class Real = Working<Element>>
struct Exponential {
  Real scale;
  GPUGAUSS_INLINE Exponential(Real scale) : scale(nan_if_negative(scale)) {}
  GPUGAUSS_INLINE Real operator()(u64 word, u32) const {
    Word w = split(word);
    u32 is_high = (int)w.hi >> 31;
    Real nearer = open_unit<Real>(flipped(w, is_high));
    return times(-scale, is_high ? log1p(-nearer) : log(nearer));
  }
};

// The high 64 bits of word * count + carry.
template <class Element>
struct Integers {
  u64 carry, count;
  GPUGAUSS_INLINE Integers(i64 carry, i64 count_high, i64 count_low)
      : carry(carry), count(((u64)count_high << 32) + count_low) {}
  GPUGAUSS_INLINE Element operator()(u64 word, u32) const {
    return __umul64hi(word, count) + (word * count + carry < carry);
  }
};

}  // namespace gpugauss
