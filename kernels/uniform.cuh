// Raw words, uniforms on [0, 1), and uniforms on an interval.
#pragma once
#include "method.cuh"
#include "real.cuh"

namespace gpugauss {

struct Raw : MethodTraits<u64, 1, 1> {
  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, u64 (&raw)[kCount]) const {
#pragma unroll
    for (int j = 0; j < kCount; ++j) raw[j] = joined(words.next());
  }
};

// NumPy's uniforms: from 0 to 1 - 2^-24 in float, and to 1 - 2^-53 in double.
template <class Real>
struct Uniform : MethodTraits<Real, 1, 8 / sizeof(Real)> {
  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, Real (&u)[kCount]) const {
#pragma unroll
    for (int j = 0; j < kCount; j += Uniform::kSamples) {
      Word w = words.next();
      if constexpr (sizeof(Real) == 8) {
        u[j] = times((double)(joined(w) >> 11), 0x1p-53);
      } else {
        u[j] = times((float)(w.lo >> 8), 0x1p-24f);
        u[j + 1] = times((float)(w.hi >> 8), 0x1p-24f);
      }
    }
  }
};

// One float per word, from 0 to 1 - 2^-24, for Sobol words: only their leading bits are balanced.
struct LeadingUniform : MethodTraits<float, 1, 1> {
  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, float (&u)[kCount]) const {
#pragma unroll
    for (int j = 0; j < kCount; ++j) u[j] = times((float)(words.next().hi >> 8), 0x1p-24f);
  }
};

// u = (w + 1/2) / 2^64, from 2^-65 up to 1 after rounding. For 1 - u, pass the complemented word.
// The halves are converted separately because consumer GPUs are slow at 64-bit conversions.
template <class Real>
GPUGAUSS_INLINE Real open_unit(Word w) {
  return fma((Real)w.hi, (Real)0x1p-32, fma((Real)w.lo, (Real)0x1p-64, (Real)0x1p-65));
}

// 2u - 1, with full precision near u = 1/2.
template <class Real>
GPUGAUSS_INLINE Real open_signed_unit(Word w) {
  Real low = fma((Real)w.lo, (Real)0x1p-63, (Real)0x1p-64);
  return fma((Real)(int)(w.hi ^ 0x80000000u), (Real)0x1p-31, low);
}

// Rounded as in NumPy, then clamped to [low, high), since rounding could leave that interval.
template <class Element, class Real = Working<Element>>
struct UniformRange {
  Real start, width, least, greatest;

  GPUGAUSS_INLINE UniformRange(double low, double high)
      : start(low), width((Real)high - start), least(start),
        greatest(nextafter((Real)high, start)) {
    if (sizeof(Element) < 8 && low < high) {
      least = rounded_up<Element>(low);
      Real last = -rounded_up<Element>(-nextafter(high, low));
      greatest = fmax(fmin(greatest, last), least);
      if (least > last) start = nan_if_negative(-1.f);
    }
    if (low > high) start = nan_if_negative(-1.f);
  }

  GPUGAUSS_INLINE Real operator()(Real u, u32) const {
    Real x = start + times(width, u);
    return x > greatest ? greatest : x < least ? least : x;
  }
};

}  // namespace gpugauss
