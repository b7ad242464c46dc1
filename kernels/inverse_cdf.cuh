// The normal quantile function: one word per sample, reaching 9.16 sigma.
//
// With q the smaller of u and 1 - u, the quantile is (2u - 1) times a smooth function of log2(q (1
// - q)). The first factor keeps full precision near the centre, and the second in the tails. One
// polynomial covers all but 1 sample in 4,000, and another covers q down to 2^-112.
#pragma once
#include "inverse_cdf_polynomials.cuh"
#include "uniform.cuh"

namespace gpugauss {

template <class RealType>
GPUGAUSS_INLINE RealType quantile_depth(RealType q) { return fast_log2(fma(-q, q, q)); }

template <class RealType>
GPUGAUSS_INLINE RealType centre_ratio(RealType depth) {
  return quantile_centre(fma(depth, (RealType)kCentreScale, (RealType)kCentreShift));
}

template <class RealType>
GPUGAUSS_INLINE RealType tail_ratio(RealType depth) {
  RealType x = fma(fast_log2(-depth), (RealType)kTailScale, (RealType)kTailShift);
  return times(fast_sqrt(-depth), quantile_tail(x));
}

// The quantile at u, given 2u - 1 and the smaller of u and 1 - u.
template <class RealType>
GPUGAUSS_INLINE RealType normal_quantile(RealType signed_unit, RealType q) {
  RealType depth = quantile_depth(q), ratio = centre_ratio(depth);
  if (__builtin_expect(depth < (RealType)kTailDepth, 0)) ratio = tail_ratio(depth);
  return times(signed_unit, ratio);
}

template <class RealType>
struct InverseCdf : MethodTraits<RealType, 1, 1> {
  static GPUGAUSS_INLINE Word folded(Word w) { return flipped(w, (int)w.hi >> 31); }

  // Outside the tails, a word's low half is below the precision of a float.
  static GPUGAUSS_INLINE Word coarse(Word w) {
    return {sizeof(RealType) == 4 ? 1u << 31 : w.lo, w.hi};
  }

  // The kCount samples share one rarely taken branch.
  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, RealType (&z)[kCount]) const {
    Word w[kCount];
    RealType depth[kCount], deepest = 0;
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      w[j] = words.next();
      depth[j] = quantile_depth(open_unit<RealType>(coarse(folded(w[j]))));
      deepest = j ? fmin(deepest, depth[j]) : depth[j];
      z[j] = times(open_signed_unit<RealType>(coarse(w[j])), centre_ratio(depth[j]));
    }
    if (__builtin_expect(deepest < (RealType)kTailDepth, 0)) {
#pragma unroll
      for (int j = 0; j < kCount; ++j) {
        if (depth[j] >= (RealType)kTailDepth) continue;
        RealType ratio = tail_ratio(quantile_depth(open_unit<RealType>(folded(w[j]))));
        z[j] = times(open_signed_unit<RealType>(w[j]), ratio);
      }
    }
  }
};

}  // namespace gpugauss
