// Single-thread kernels that advance a capturable generator's position, so that a graph replays the
// advance. One is here, and the other is Advance, in origins.cuh.
#pragma once
#include "gpugauss.cuh"

namespace gpugauss {

// Takes four words as the seed of per-thread streams, and writes them to `slot`.
struct DeriveStreams {
  Position* position;
  Streams* slot;
  Tables tables;

  GPUGAUSS_INLINE void operator()() const {
    Lcg lcg = position->resume(0, tables.multiplier).lcg;
    Word w0 = lcg.next(), w1 = lcg.next(), w2 = lcg.next(), w3 = lcg.next();
    slot->pcg = {{w1.lo, w1.hi, w0.lo, w0.hi}, {w3.lo | 1, w3.hi, w2.lo, w2.hi}};
    slot->stored = nullptr;
    slot->tables = tables;
    *position = {{lcg.state, lcg.increment}, 0, 0};
  }
};

}  // namespace gpugauss
