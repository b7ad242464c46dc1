// An origin says where in the stream each run of a fill starts. A run is a stretch of the output,
// in C order, whose samples are consecutive in the stream.
#pragma once
#include "lcg.cuh"

namespace gpugauss {

struct PcgState { U128 state, increment; };

// The run's first sample is the `first`-th that follows this state.
struct Start {
  Lcg lcg;
  u64 first;

  // The words from a group on, where each group has so many.
  GPUGAUSS_INLINE Lcg words_at(const Tables& tables, u64 group, u32 words) const {
    Lcg moved = lcg;
    moved.jump(jump_sum(tables.jumps, group, words));
    return moved;
  }
};

// An ordinary draw: one run, from a position passed by value.
struct HostStart {
  static constexpr bool kOneRun = true;
  static constexpr bool kHostKnowsStart = true;  // so a kernel that may shift always does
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

// A capturable generator's position, in device memory. With a spare, the state stands before the
// half-used group.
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

// A capturable draw: one run, from a position read when the kernel runs.
struct DeviceStart {
  static constexpr bool kOneRun = true, kHostKnowsStart = false;
  const Position* position;
  u64 kind, first;

  GPUGAUSS_INLINE Start start(u64, Word multiplier) const {
    Start start = position->resume(kind, multiplier);
    start.first += first;
    return start;
  }
};

}  // namespace gpugauss
