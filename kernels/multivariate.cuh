// The multivariate normal distribution: mean + factor * z, for a factor small enough to be passed
// as a kernel argument.
#pragma once
#include "events.cuh"

namespace gpugauss {

template <class Real, int kDimensions, int kNormals>
struct alignas(8) Multivariate {
  static constexpr int kValues = kDimensions, kSamples = kNormals;
  Real coefficients[kValues][kSamples + 1];  // a row of the factor, then that coordinate's mean

  GPUGAUSS_INLINE Real operator()(const Real* z, int coordinate) const {
    const Real* row = coefficients[coordinate];
    Real sum = 0;
#pragma unroll
    for (int k = 0; k < kSamples; ++k) sum = fma(row[k], z[k], sum);
    return sum + row[kSamples];
  }
};

}  // namespace gpugauss
