// Runs a one-dimensional grid, a block at a time. A thread that must wait for others is suspended.
#pragma once

namespace standin {

struct Index { unsigned x, y, z; };
extern Index threadIdx, blockIdx, blockDim, gridDim;

struct Request {
  const void* const* arguments;
  const unsigned* sizes;
  unsigned count, blocks, threads, first_block;
};

// Returns what went wrong, or null.
const char* run_grid(const Request& request, void (*thread)(void*), void* context);

void block_barrier();
unsigned long long warp_exchange(unsigned members, unsigned long long value, unsigned source_lane);

}  // namespace standin
