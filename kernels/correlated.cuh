// Rows of mean + factor * z, for a factor small enough to travel as a kernel argument.
// As a method, its group is the fewest rows that use up whole pairs of normals and make an even
// number of values.
#pragma once
#include "box_muller.cuh"

namespace gpugauss {

template <class Real, int kDims, int kNormals, int kRows = (kDims | kNormals) % 2 + 1>
struct alignas(8) Correlated
    : MethodTraits<Real, kRows * kNormals / 2 * BoxMuller<Real>::kWords, kRows * kDims> {
  static constexpr int kTableEntries = BoxMuller<Real>::kTableEntries;
  static constexpr bool kWholeEvents = true;

  Real rows[kDims][kNormals + 1];  // a row of the factor, then that coordinate's mean

  template <int N>
  GPUGAUSS_INLINE void generate(Lcg& lcg, const Context& context, Real (&x)[N]) const {
    constexpr int kUsed = N / kDims * kNormals;
    Real z[kUsed];
    BoxMuller<Real>{}.generate(lcg, context, z);
    if (context.spare) {
      Lcg ahead = lcg;
      Real following[2];
      BoxMuller<Real>{}.generate(ahead, context, following);
#pragma unroll
      for (int j = 0; j < kUsed - 1; ++j) z[j] = z[j + 1];
      z[kUsed - 1] = following[0];
    }
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const Real* row = rows[j % kDims];
      Real sum = 0;
#pragma unroll
      for (int k = 0; k < kNormals; ++k) sum = fma(row[k], z[j / kDims * kNormals + k], sum);
      x[j] = sum + row[kNormals];
    }
  }
};

}  // namespace gpugauss
