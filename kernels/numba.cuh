// The in-kernel API as C functions for Numba's kernels. Link-time optimisation inlines them.
#pragma once
#include "gpugauss.cuh"

extern "C" {

// This returns an int because numba-cuda cannot declare a C function that returns void, and a
// mismatched declaration would fail to link under debug=True.
__device__ int gpugauss_start(gpugauss::Rng* rng, const gpugauss::Streams* streams,
                              gpugauss::u64 index) {
  *rng = (*streams)[index];
  return 0;
}

__device__ float gpugauss_normal_float32(gpugauss::Rng* rng) { return rng->normal<float>(); }
__device__ double gpugauss_normal_float64(gpugauss::Rng* rng) { return rng->normal<double>(); }
__device__ float gpugauss_uniform_float32(gpugauss::Rng* rng) { return rng->uniform<float>(); }
__device__ double gpugauss_uniform_float64(gpugauss::Rng* rng) { return rng->uniform<double>(); }
__device__ gpugauss::u64 gpugauss_raw_uint64(gpugauss::Rng* rng) { return rng->raw(); }

}
