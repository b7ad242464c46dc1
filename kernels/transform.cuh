// A transform turns a method's sample into an element's value. It is built from that element's
// parameters, once per thread when all of them are scalars, and called as transform(sample, part).
// `part` is 1 for the odd values of a draw: the imaginary parts of a complex one.
#pragma once
#include "real.cuh"

namespace gpugauss {

template <class Element, class Real = Working<Element>>
struct Identity {
  GPUGAUSS_INLINE Real operator()(Real sample, u32) const { return sample; }
};

}  // namespace gpugauss
