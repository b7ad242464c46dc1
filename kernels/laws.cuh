// A law turns a method's sample into an element's value. It is built from that element's
// parameters, once a thread when all of them are scalars, and called as law(sample, part), where
// `part` is 1 for the odd elements of a draw: the imaginary parts of a complex one.
#pragma once
#include "real.cuh"

namespace gpugauss {

template <class Element, class Real = Working<Element>>
struct Identity {
  GPUGAUSS_INLINE Real operator()(Real sample, u32) const { return sample; }
};

template <class Element, class Real = Working<Element>>
struct Affine {
  Real loc, scale;
  GPUGAUSS_INLINE Affine(Real loc, Real scale) : loc(loc), scale(nan_if_negative(scale)) {}
  GPUGAUSS_INLINE Real operator()(Real z, u32) const { return fma(scale, z, loc); }
};

template <class Element, class Real = Working<Element>>
struct LogNormal : Affine<Element> {
  GPUGAUSS_INLINE LogNormal(Real mean, Real sigma) : Affine<Element>(mean, sigma) {}
  GPUGAUSS_INLINE Real operator()(Real z, u32 part) const {
    return fast_exp(Affine<Element>::operator()(z, part));
  }
};

template <class Element, class Real = Working<Element>>
struct ComplexAffine {
  Real real, imaginary, scale;
  GPUGAUSS_INLINE ComplexAffine(Real real, Real imaginary, Real scale)
      : real(real), imaginary(imaginary),
        scale(times(nan_if_negative(scale), (Real)0.7071067811865476)) {}
  GPUGAUSS_INLINE Real operator()(Real z, u32 part) const {
    return fma(scale, z, part ? imaginary : real);
  }
};

// From `low` to the value below `high`, which rounding could otherwise reach.
template <class Element, class Real = Working<Element>>
struct Interval {
  Real low, width, last;
  GPUGAUSS_INLINE Interval(Real low, Real high)
      : low(low), width(nan_if_negative(high - low + 0)), last(nextafter(high, low)) {}
  GPUGAUSS_INLINE Real operator()(Real u, u32) const {
    Real x = fma(width, u, low);
    return x > last ? last : x;
  }
};

}  // namespace gpugauss
