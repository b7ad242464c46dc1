// Words as they are, and as uniforms.
#pragma once
#include "method.cuh"
#include "real.cuh"

namespace gpugauss {

struct Raw : MethodTraits<u64, 1, 1> {
  template <int N>
  GPUGAUSS_INLINE void generate(Lcg& lcg, const Context&, u64 (&words)[N]) const {
#pragma unroll
    for (int j = 0; j < N; ++j) words[j] = joined(lcg.next());
  }
};

// NumPy's uniforms: from 0 to 1 - 2^-24 in float, and to 1 - 2^-53 in double.
template <class Real>
struct Uniform : MethodTraits<Real, 1, 8 / sizeof(Real)> {
  template <int N>
  GPUGAUSS_INLINE void generate(Lcg& lcg, const Context&, Real (&u)[N]) const {
#pragma unroll
    for (int j = 0; j < N; j += Uniform::kSamples) {
      Word w = lcg.next();
      if constexpr (sizeof(Real) == 8) {
        u[j] = times((double)(joined(w) >> 11), 0x1p-53);
      } else {
        u[j] = times((float)(w.lo >> 8), 0x1p-24f);
        u[j + 1] = times((float)(w.hi >> 8), 0x1p-24f);
      }
    }
  }
};

// u = (w + 1/2) / 2^64: from 2^-65, to 1 by rounding. 1 - u is this of the complemented word.
// The halves are converted apart because consumer GPUs are slow at 64-bit conversions.
template <class Real>
GPUGAUSS_INLINE Real open_unit(Word w) {
  return fma((Real)w.hi, (Real)0x1p-32, fma((Real)w.lo, (Real)0x1p-64, (Real)0x1p-65));
}

// 2u - 1, keeping its digits near u = 1/2.
template <class Real>
GPUGAUSS_INLINE Real open_signed_unit(Word w) {
  Real low = fma((Real)w.lo, (Real)0x1p-63, (Real)0x1p-64);
  return fma((Real)(int)(w.hi ^ 0x80000000u), (Real)0x1p-31, low);
}

}  // namespace gpugauss
