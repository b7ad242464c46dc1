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
template <class RealType>
struct Uniform : MethodTraits<RealType, 1, 8 / sizeof(RealType)> {
  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, RealType (&u)[kCount]) const {
#pragma unroll
    for (int j = 0; j < kCount; j += Uniform::kSamples) {
      Word w = words.next();
      if constexpr (sizeof(RealType) == 8) {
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
template <class RealType>
GPUGAUSS_INLINE RealType open_unit(Word w) {
  return fma((RealType)w.hi, (RealType)0x1p-32,
             fma((RealType)w.lo, (RealType)0x1p-64, (RealType)0x1p-65));
}

// 2u - 1, with full precision near u = 1/2.
template <class RealType>
GPUGAUSS_INLINE RealType open_signed_unit(Word w) {
  RealType low = fma((RealType)w.lo, (RealType)0x1p-63, (RealType)0x1p-64);
  return fma((RealType)(int)(w.hi ^ 0x80000000u), (RealType)0x1p-31, low);
}

// Rounded as in NumPy, then clamped to [low, high), since rounding could leave that interval.
template <class Element, class RealType = Working<Element>>
struct UniformRange {
  RealType start, width, least, greatest;

  GPUGAUSS_INLINE UniformRange(double low, double high)
      : start(low), width((RealType)high - start), least(start),
        greatest(nextafter((RealType)high, start)) {
    if (sizeof(Element) < 8 && low < high) {
      least = rounded_up<Element>(low);
      RealType last = -rounded_up<Element>(-nextafter(high, low));
      greatest = fmax(fmin(greatest, last), least);
      if (least > last) start = nan_if_negative(-1.f);
    }
    if (low > high) start = nan_if_negative(-1.f);
  }

  GPUGAUSS_INLINE RealType operator()(RealType u, u32) const {
    RealType x = start + times(width, u);
    return x > greatest ? greatest : x < least ? least : x;
  }
};

}  // namespace gpugauss
