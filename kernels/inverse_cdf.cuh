// The normal quantile function: one word per sample, reaching 9.16 sigma.
//
// With q the smaller of u and 1 - u, the quantile is (2u - 1) times a smooth function of log2(q (1
// - q)). The first factor keeps full precision near the centre, and the second in the tails. One
// polynomial covers all but 1 sample in 4,000, and another covers q down to 2^-112.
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
struct InverseCdf : MethodTraits<Real, 1, 1> {
  static GPUGAUSS_INLINE Word folded(Word w) { return flipped(w, (int)w.hi >> 31); }

  // Outside the tails, a word's low half is below the precision of a float.
  static GPUGAUSS_INLINE Word coarse(Word w) { return {sizeof(Real) == 4 ? 1u << 31 : w.lo, w.hi}; }

  // The kCount samples share one rarely taken branch.
  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, Real (&z)[kCount]) const {
    Word w[kCount];
    Real depth[kCount], deepest = 0;
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      w[j] = words.next();
      depth[j] = quantile_depth(open_unit<Real>(coarse(folded(w[j]))));
      deepest = j ? fmin(deepest, depth[j]) : depth[j];
      z[j] = times(open_signed_unit<Real>(coarse(w[j])), centre_ratio(depth[j]));
    }
    if (__builtin_expect(deepest < (Real)kTailDepth, 0)) {
#pragma unroll
      for (int j = 0; j < kCount; ++j) {
        if (depth[j] >= (Real)kTailDepth) continue;
        Real ratio = tail_ratio(quantile_depth(open_unit<Real>(folded(w[j]))));
        z[j] = times(open_signed_unit<Real>(w[j]), ratio);
      }
    }
  }
};

}  // namespace gpugauss
