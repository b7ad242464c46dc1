// The normal quantile function: one word a sample, reaching 9.16 sigma.
//
// With q the smaller of u and 1 - u, the quantile is (2u - 1) times a smooth function of
// log2(q (1 - q)). The first factor keeps the digits of the centre and the second those of the
// tails. One polynomial covers all but 1 sample in 4,000, and another q down to 2^-112.
#pragma once
#include "inverse_cdf_polynomials.cuh"
#include "uniform.cuh"

namespace gpugauss {

template <class Real>
GPUGAUSS_INLINE Real quantile_depth(Real q) { return fast_log2(fma(-q, q, q)); }

template <class Real>
GPUGAUSS_INLINE Real centre_ratio(Real depth) {
  return quantile_centre(fma(depth, (Real)kCentreScale, (Real)kCentreShift));
}

template <class Real>
GPUGAUSS_INLINE Real tail_ratio(Real depth) {
  Real x = fma(fast_log2(-depth), (Real)kTailScale, (Real)kTailShift);
  return times(fast_sqrt(-depth), quantile_tail(x));
}

// The quantile at u, given 2u - 1 and the smaller of u and 1 - u.
template <class Real>
GPUGAUSS_INLINE Real normal_quantile(Real signed_unit, Real q) {
  Real depth = quantile_depth(q), ratio = centre_ratio(depth);
  if (__builtin_expect(depth < (Real)kTailDepth, 0)) ratio = tail_ratio(depth);
  return times(signed_unit, ratio);
}

template <class Real>
struct InverseCdf : Method<Real, 1, 1> {
  template <int N>
  GPUGAUSS_INLINE void generate(Lcg& lcg, const Context&, Real (&z)[N]) const {
#pragma unroll
    for (int j = 0; j < N; ++j) {
      Word w = lcg.next();
      Real q = open_unit<Real>(flipped(w, (int)w.hi >> 31));
      z[j] = normal_quantile(open_signed_unit<Real>(w), q);
    }
  }
};

}  // namespace gpugauss
