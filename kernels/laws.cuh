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

// Rounded as in NumPy, then kept to the values in [low, high), which rounding could leave.
template <class Element, class Real = Working<Element>>
struct Interval {
  Real start, width, least, greatest;

  GPUGAUSS_INLINE Interval(double low, double high)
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
