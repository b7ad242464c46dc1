// The normal distribution, real and complex: loc + scale * z.
#pragma once
#include "real.cuh"

namespace gpugauss {

template <class Element, class Real = Working<Element>>
struct Affine {
  Real loc, scale;
  GPUGAUSS_INLINE Affine(Real loc, Real scale) : loc(loc), scale(nan_if_negative(scale)) {}
  GPUGAUSS_INLINE Real operator()(Real z, u32) const { return fma(scale, z, loc); }
};

template <class Element, class Real = Working<Element>>
struct SignedAffine {
  Real loc, alpha;
  GPUGAUSS_INLINE SignedAffine(Real loc, Real alpha) : loc(loc), alpha(alpha) {}
  GPUGAUSS_INLINE Real operator()(Real z, u32) const { return fma(alpha, z, loc); }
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

}  // namespace gpugauss
