// The log-normal distribution: exp(mean + sigma * z).
#pragma once
#include "normal.cuh"

namespace gpugauss {

template <class Element, class Real = Working<Element>>
struct LogNormal : Affine<Element> {
  GPUGAUSS_INLINE LogNormal(Real mean, Real sigma) : Affine<Element>(mean, sigma) {}
  GPUGAUSS_INLINE Real operator()(Real z, u32 part) const {
    return fast_exp(Affine<Element>::operator()(z, part));
  }
};

}  // namespace gpugauss
