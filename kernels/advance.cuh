// One-thread kernels that move a capturable generator's position, so that a graph replays the move.
#pragma once
#include "gpugauss.cuh"

namespace gpugauss {

// Moves past a draw of some whole groups, which is the jump `sum`, and `odd` more samples.
// The draw runs afterwards, from the copy that this leaves in position[1].
struct Advance {
  Position* position;
  U128 sum;
  Word multiplier;
  u32 kind, words, odd;

  GPUGAUSS_INLINE void operator()() const {
    position[1] = *position;
    Start start = position->resume(kind, multiplier);
    start.lcg.jump(sum);
    u32 used = start.first + odd;
    if (used == 2)
      for (u32 k = 0; k < words; ++k) start.lcg.next();
    PcgState pcg{start.lcg.state, start.lcg.increment};
    *position = used == 1 ? Position{pcg, kind, words} : Position{pcg, 0, 0};
  }
};

// Takes four words as the seed of per-thread streams, and writes them to `slot`.
struct DeriveStreams {
  Position* position;
  Streams* slot;
  Tables tables;

  GPUGAUSS_INLINE void operator()() const {
    Lcg lcg = position->resume(0, tables.multiplier).lcg;
    Word w0 = lcg.next(), w1 = lcg.next(), w2 = lcg.next(), w3 = lcg.next();
    *slot = {{{w1.lo, w1.hi, w0.lo, w0.hi}, {w3.lo | 1, w3.hi, w2.lo, w2.hi}}, nullptr, tables};
    *position = {{lcg.state, lcg.increment}, 0, 0};
  }
};

}  // namespace gpugauss
