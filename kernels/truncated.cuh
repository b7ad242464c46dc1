// The truncated normal, as a transform over raw words: its quantile at (w + 1/2) / 2^64.
//
// The interval is mirrored so that its bounds, in sigmas, satisfy |a| <= b. No single formula is
// accurate everywhere, so there are three. gpugauss/reference/_truncated.py derives them.
#pragma once
#include "inverse_cdf.cuh"

namespace gpugauss {

template <class Element, class Real = Working<Element>>
struct Truncated {
  static constexpr bool kDouble = sizeof(Real) == 8;
  static constexpr Real kNarrowBelow = kDouble ? 0x1p-16 : 0x1p-5, kTailFrom = 4;
  static constexpr Real kRootHalf = 0.7071067811865476, kRootTwoOverPi = 0.7978845608028654;
  static constexpr int kNewtonSteps = kDouble ? 3 : 1;

  enum { kCentre, kTail, kNarrow } regime;
  u32 mirror;
  Real origin, step, least, greatest;  // The value is origin + step * t, clamped.
  Real below = 0, above = 0, mass = 0;  // Probabilities; in the tail, conditional on z > a.
  Real a, hazard = 0, curvature = 0, tilt = 0;

  GPUGAUSS_INLINE Truncated(Real loc, Real scale, double low, double high)
      : least(rounded_up<Element>(low)), greatest(-rounded_up<Element>(-high)) {
    mirror = loc - low > high - loc ? ~0u : 0;
    Real unit = fmax(scale, (Real)(kDouble ? 0x1p-1022 : 0x1p-126));
    Real range = high - low, width = range / unit;
    Real b = (Real)(mirror ? loc - low : high - loc) / unit;
    a = fmin((Real)(mirror ? loc - high : low - loc) / unit, (Real)1e18);
    origin = mirror ? high : low;
    step = scale;
    if (times(width, fmax(b, (Real)1)) < kNarrowBelow) {
      regime = kNarrow;
      step = range;
      tilt = times(times(width, a + b), (Real)-.25);
    } else if (a >= kTailFrom) {
      regime = kTail;
      hazard = hazard_at(a);
      curvature = 2 - 2 / fma(a, a, (Real)6);
      Real far_hazard = hazard_at(fmin(b, 2 * a + 40));
      Real exponent = fma(width, fma(width, (Real).5, a), log(far_hazard / hazard));
      above = exp(-exponent);
      mass = -expm1(-exponent);
    } else {
      regime = kCentre;
      origin = loc;
      below = times(erfc(times(a, -kRootHalf)), (Real).5);
      above = times(erfc(times(b, kRootHalf)), (Real).5);
      mass = fma(erfc(times(a, kRootHalf)), (Real).5, -above);
    }
    if (mirror) step = -step;
    bool finite = isfinite(loc) && isfinite(nan_if_negative(scale));
    bool holds_a_value = least <= greatest && (least < greatest || isfinite(least));
    if (!(finite && low < high && holds_a_value)) origin = least = greatest = nan_if_negative(-1.f);
  }

  // The hazard rate: the density divided by the upper tail's probability.
  static GPUGAUSS_INLINE Real hazard_at(Real x) {
    return fast_divide(kRootTwoOverPi, erfcx(times(x, kRootHalf)));
  }

  // The distance past `a` at which the tail's probability has fallen by e^-drop.
  GPUGAUSS_INLINE Real tail_offset(Real drop) const {
    Real root = fast_sqrt(fma(curvature, drop, times(hazard, hazard)));
    Real t = fast_divide(2 * drop, hazard + root);
#pragma unroll 1
    for (int k = 0; k < kNewtonSteps; ++k) {
      Real slope = hazard_at(a + t);
      Real excess = fma(t, fma(t, (Real).5, a), -drop);
      excess = fma(fast_log2(fast_divide(slope, hazard)), (Real)0.6931471805599453, excess);
      t = fma(excess, fast_divide((Real)-1, slope), t);
    }
    return t;
  }

  GPUGAUSS_INLINE Real operator()(u64 word, u32) const {
    Word w = flipped(split(word), mirror);
    Real p = open_unit<Real>(w), q = open_unit<Real>(flipped(w, ~0u)), t;
    if (regime == kCentre) {
      Real signed_unit = fma(mass, open_signed_unit<Real>(w), below - above);
      t = normal_quantile(signed_unit, fmin(fma(mass, p, below), fma(mass, q, above)));
    } else if (regime == kTail) {
      t = tail_offset(log1p(fast_divide(times(p, mass), fma(p, above, q))));
    } else {
      t = fma(times(tilt, q), p, p);
    }
    return fmin(fmax(fma(step, t, origin), least), greatest);
  }
};

}  // namespace gpugauss
