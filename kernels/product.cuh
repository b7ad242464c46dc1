// Products of many small matrices: out[e] = factor[e] * z[e], for each element e of a draw.
//
// Each thread sums one value in a fixed order, so the value does not depend on how a draw is split.
// The order that cuBLAS uses depends on the number of elements.
#pragma once
#include "real.cuh"

namespace gpugauss {

// A factor is `rows` × `terms`, z is `terms` × `columns`, and a result is `rows` × `columns`.
template <class Real>
struct Product {
  const Real* normals;
  const Real* factors;  // each one transposed, so that neighbouring rows are read together
  const u32* which;     // each element's factor, or null if there is only one
  const u32* order;     // where each entry of z lies in an element's normals, or null for C order
  Real* out;
  u32 count, rows, terms, columns;

  GPUGAUSS_INLINE void operator()() const {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    u32 column = index % columns, row = index / columns % rows, element = index / columns / rows;
    const Real* factor = factors + (which ? (u64)which[element] * rows * terms : 0) + row;
    const Real* z = normals + element * terms * columns;
    Real sum = 0;
    for (u32 k = 0; k < terms; ++k) {
      u32 place = k * columns + column;
      sum = fma(factor[(u64)k * rows], z[order ? order[place] : place], sum);
    }
    out[index] = sum;
  }
};

}  // namespace gpugauss
