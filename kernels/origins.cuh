// An origin says where in the stream each run of a fill starts. A run is a stretch of the output,
// in C order, whose samples are consecutive in the stream.
#pragma once
#include "lcg.cuh"

namespace gpugauss {

struct PcgState { U128 state, increment; };

// The run starts at sample `first` after this state.
struct Start {
  Lcg lcg;
  u64 first;

  // Returns the generator at the start of group `group`, where each group has `words` words.
  GPUGAUSS_INLINE Lcg words_at(const Tables& tables, u64 group, u32 words) const {
    Lcg moved = lcg;
    moved.jump(jump_sum(tables.jumps, group, words));
    return moved;
  }
};

// An ordinary draw: one run, from a position passed by value.
struct HostStart {
  static constexpr bool kOneRun = true;
  static constexpr bool kHostKnowsStart = true;  // so a kernel with kMayShift always shifts
  PcgState pcg;
  u64 first;

  GPUGAUSS_INLINE Start start(u64, Word multiplier) const {
    return {{pcg.state, pcg.increment, multiplier}, first};
  }
};

// A slice of a lazy array: the runs start on a lattice, innermost axis first.
template <int kDims>
struct SliceStart {
  static constexpr bool kOneRun = false, kHostKnowsStart = false;
  HostStart corner;
  Axis axes[kDims];

  GPUGAUSS_INLINE Start start(u64 run, Word multiplier) const {
    Start start = corner.start(0, multiplier);
#pragma unroll
    for (int k = 0; k < kDims - 1; ++k) {
      start.first += run % axes[k].extent * axes[k].step;
      run /= axes[k].extent;
    }
    start.first += run * axes[kDims - 1].step;
    return start;
  }
};

// A batch: each run has its own seed, and all have moved equally far. `moved` is the generator
// with state 0 and increment 1, whose state after m steps is the jump g(m).
struct BatchStart {
  static constexpr bool kOneRun = false, kHostKnowsStart = false;
  HostStart moved;
  const PcgState* seeds;

  GPUGAUSS_INLINE Start start(u64 run, Word multiplier) const {
    Lcg lcg{seeds[run].state, seeds[run].increment, multiplier};
    lcg.jump(moved.pcg.state);
    return {lcg, moved.first};
  }
};

// A capturable generator's position, in device memory. If there is a spare, this is the state
// before the half-used group.
struct Position {
  PcgState pcg;
  u32 spare_kind, spare_words;  // both 0 without a spare

  GPUGAUSS_INLINE Start resume(u32 kind, Word multiplier) const {
    Start start{{pcg.state, pcg.increment, multiplier}, spare_words && spare_kind == kind};
    if (!start.first)
      for (u32 k = 0; k < spare_words; ++k) start.lcg.next();
    return start;
  }
};

// Everything that a capturable generator stores on the device.
struct Stored { Position position, before; };  // now, and before its last move

// Advances past a draw: its whole groups, by the jump `sum`, and then `odd` more samples.
struct Advance {
  Stored* stored;
  U128 sum;
  Word multiplier;
  u32 kind, words, odd;

  GPUGAUSS_INLINE void operator()() const {
    stored->before = stored->position;
    Start start = stored->position.resume(kind, multiplier);
    start.lcg.jump(sum);
    u32 used = start.first + odd;
    if (used == 2)
      for (u32 k = 0; k < words; ++k) start.lcg.next();
    PcgState pcg{start.lcg.state, start.lcg.increment};
    stored->position = used == 1 ? Position{pcg, kind, words} : Position{pcg, 0, 0};
  }
};

// A capturable draw: one run, from a position that is read when the kernel runs. A kernel of one
// block can advance the position itself, once all its threads have read it. Blocks cannot wait for
// each other, so any other kernel runs after an Advance, and starts from the position before that.
struct DeviceStart {
  static constexpr bool kOneRun = true, kHostKnowsStart = false;
  Advance move;
  u64 first, moves;

  // Every thread of the block must call this.
  GPUGAUSS_INLINE Start start(u64, Word multiplier) const {
    Stored& stored = *move.stored;
    Start start = (moves ? stored.position : stored.before).resume(move.kind, multiplier);
    start.first += first;
    if (moves) {
      __syncthreads();
      if (threadIdx.x == 0) move();
    }
    return start;
  }
};

}  // namespace gpugauss
