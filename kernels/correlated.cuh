// Rows of mean + factor * z, for a factor small enough to travel as a kernel argument.
// As a method, its group is the fewest rows that use up whole pairs.
#pragma once
#include "box_muller.cuh"

namespace gpugauss {

template <class Real, int kDims, int kGroup = kDims % 2 ? 2 * kDims : kDims>
struct Correlated : Method<Real, kGroup / 2 * BoxMuller<Real>::kWords, kGroup> {
  static constexpr int kTableRows = BoxMuller<Real>::kTableRows;
  static constexpr bool kWholeRows = true;

  Real rows[kDims][kDims + 1];  // a row of the factor, then that coordinate's mean

  template <int N>
  GPUGAUSS_INLINE void generate(Lcg& lcg, const Context& context, Real (&x)[N]) const {
    Real z[N];
    BoxMuller<Real>{}.generate(lcg, context, z);
    if (context.spare) {
      Lcg ahead = lcg;
      Real following[2];
      BoxMuller<Real>{}.generate(ahead, context, following);
#pragma unroll
      for (int j = 0; j < N - 1; ++j) z[j] = z[j + 1];
      z[N - 1] = following[0];
    }
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const Real* row = rows[j % kDims];
      Real sum = 0;
#pragma unroll
      for (int k = 0; k < kDims; ++k) sum = fma(row[k], z[j - j % kDims + k], sum);
      x[j] = sum + row[kDims];
    }
  }
};

}  // namespace gpugauss
