// Brownian paths from their normals, as gpugauss/reference/_bridge.py defines them.
//
// Each thread bisects down to its own time, so no thread waits for another. Neighbouring threads
// share all but the last few steps, so their loads hit the cache.
#pragma once
#include "real.cuh"

namespace gpugauss {

// W here is left * W[before] + right * W[after] + deviation * z[normal].
template <class Real, class Index>
struct alignas(16) Knot {
  Real left, right, deviation;
  Index normal;
};

template <class Real, class Index>
struct Bridge {
  const Real* normals;
  const Knot<Real, Index>* knots;  // for each time
  Real* out;
  u32 count, steps;  // the number of values in `out`, and of times after 0

  // `zeros` is 1 if each path in `out` starts at time 0, and else 0.
  GPUGAUSS_INLINE void operator()(u32 zeros) const {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    u32 path = index / (steps + zeros), wanted = index % (steps + zeros) + 1 - zeros;
    u32 before = 0, after = steps, at = steps;  // 0 is time 0.
    const Real* z = normals + path * steps;
    Real w = 0, w_before = 0, w_after = 0;
    while (wanted) {
      Knot<Real, Index> knot = knots[at - 1];
      w = fma(knot.left, w_before, times(knot.deviation, z[knot.normal]));
      w = fma(knot.right, w_after, w);
      if (at == wanted) break;
      if (at < wanted) before = at, w_before = w;
      else after = at, w_after = w;
      at = (before + after) / 2;
    }
    out[index] = w;
  }
};

}  // namespace gpugauss
