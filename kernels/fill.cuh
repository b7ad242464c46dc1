// The one fill loop, for every method, distribution, dtype and layout.
//
// Each run is split into segments, and a team of threads fills a segment in rounds. In a round,
// each thread stores one vector, so stores coalesce, and then jumps over the other threads' words.
// The head of a run (up to the first aligned address) and its last partial round are written
// element by element.
#pragma once
#include "method.cuh"
#include "operands.cuh"
#include "origins.cuh"
#include "sobol.cuh"
#include "transform.cuh"

namespace gpugauss {

struct Plan {
  u64 length;  // of a run
  u64 rounds;  // in a segment
  u64 runs, segments, team_bits;  // not read when there is one run
  U128 leap_power, leap_sum;      // a^m and g(m) for the m words of a round
  Tables tables;
};

// A team that may be shifted is no larger than a warp, so that it can use warp shuffles.
template <class Real>
struct Team {
  u32 size, lane;
  bool shifted = false;
  u32 vectors_before = lane;  // in the segment; only zero or nonzero matters
  Real carry = 0;             // this thread's last value in the previous round

  GPUGAUSS_INLINE bool is_last() const { return lane == size - 1; }

  // Given the last value of this thread's vector, returns the one before its first.
  GPUGAUSS_INLINE Real preceding(Real last) {
    u32 members = ~0u >> (32 - size) << (threadIdx.x & 31 & -size);
    Real sent = is_last() ? carry : last;
    carry = last;
    return __shfl_sync(members, sent, (lane - 1) & (size - 1), size);
  }
};

// Every thread of the block must call this.
template <int kEntries>
GPUGAUSS_INLINE const double2* shared_copy(const double2* table) {
  if constexpr (kEntries == 0) {
    return nullptr;
  } else {
    __shared__ double2 copy[kEntries];
    for (u32 i = threadIdx.x; i < kEntries; i += kBlockThreads) copy[i] = table[i];
    __syncthreads();
    return copy;
  }
}

// Applies the transform to N samples, each with its own parameters if any of them varies.
template <bool kVaries, class Real, class Transform, class Sample, int N, class... Parameters>
GPUGAUSS_INLINE Values<Real, N> apply(const Transform& fixed, const Sample (&samples)[N],
                                      u32 parity, const Parameters&... parameters) {
  Values<Real, N> values;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    u32 part = (parity + j) & 1;
    if constexpr (kVaries) values.at[j] = Transform(parameters.at[j]...)(samples[j], part);
    else values.at[j] = fixed(samples[j], part);
  }
  return values;
}

template <class Transform, int kVector, int kUnroll, class Origin, class Method, class Grid,
          class Out, class... Parameters>
GPUGAUSS_INLINE void fill(const Plan& plan, const Origin& origin, const Method& method,
                          const Grid& grid, const Out& out, const Parameters&... parameters) {
  using Sample = typename Method::Sample;
  using Real = Working<typename Out::Element>;
  constexpr int kGroup = Method::kSamples;
  constexpr bool kVaries = (Parameters::kVaries || ...);

  Context context{shared_copy<Method::kTableEntries>(plan.tables.box_muller), false};
  u32 team_bits = !Origin::kOneRun ? plan.team_bits : Out::kMayShift ? kWarpBits : kBlockBits;
  Team<Real> team{1u << team_bits, threadIdx.x & ((1u << team_bits) - 1)};
  u64 run = 0, segment = ((u64)blockIdx.x << kBlockBits | threadIdx.x) >> team_bits;
  if constexpr (!Origin::kOneRun) {
    run = segment / plan.segments;
    segment %= plan.segments;
    if (run >= plan.runs) return;
  } else if constexpr (!Out::kMayShift) {
    segment = blockIdx.x;  // same value, but the compiler knows it is uniform in the block
  }
  auto start = origin.start(run, plan.tables.multiplier);
  u64 base = run * plan.length;

  // The head ends on a group boundary of the stream and, unless shifted, at an aligned address. The
  // alignment is a 128-byte line if the team's rounds are at least that long.
  u32 odd = 0, head = 0;
  if constexpr (Method::kWholeEvents) {
    context.spare = start.first;
    start.first = 0;
  } else {
    odd = start.first % kGroup;
    head = out.misalignment(base, min(team.size, 8u) * kVector);
    team.shifted = (Out::kMayShift && Origin::kHostKnowsStart) || (odd + head) % kGroup;
    head += team.shifted;
  }

  const Transform transform = Transform(parameters.value...);
  auto seek = [&](i64 index) {
    return start.words_at(plan.tables, (start.first + index) / kGroup, Method::kWords);
  };
  // Fills the part of the vector at `index` that lies in [0, end).
  auto fill_edge = [&](auto words, i64 index, i64 end) {
    end = min(end, index + kVector);
#pragma unroll 1
    for (; index < end; index += kGroup) {
      Sample group[kGroup];
      method.generate(words, context, group);
#pragma unroll
      for (int j = 0; j < kGroup; ++j) {
        if (index + j < 0 || index + j >= end) continue;
        u64 place = base + index + j;
        auto spot = grid.locate(place);
        Sample sample[] = {group[j]};
        out.store(grid, spot, place, team,
                  apply<kVaries, Real>(transform, sample, index + j,
                                       parameters.template load<1>(grid, spot, place, team)...));
      }
    }
  };

  u32 offset = team.lane * kVector, stride = kVector << team_bits;
  if (segment == 0 && head && offset < head + odd) {
    i64 index = (i64)offset - odd;
    fill_edge(seek(index), index, min((u64)head, plan.length));
  }

  u64 begin = head + segment * plan.rounds * stride;
  if (begin + offset >= plan.length) return;
  u32 rounds = min(plan.rounds, ((plan.length - begin) >> team_bits) / kVector);
  auto words = seek(begin + offset);
  auto leap = words.leap_of(stride / kGroup * Method::kWords, plan.leap_power, plan.leap_sum);
  u64 index = base + begin + offset;
  auto spot = grid.locate(index);
#pragma unroll kUnroll
  for (u32 left = rounds; left; --left, index += stride, grid.template move<true>(spot)) {
    // Load first, so that generating the samples hides the memory latency.
    [&](const auto&... loaded) {
      auto here = words;
      words.leap(leap);
      Sample samples[kVector];
      method.generate(here, context, samples);
      out.store(grid, spot, index, team, apply<kVaries, Real>(transform, samples, head, loaded...));
    }(parameters.template load<kVector>(grid, spot, index, team)...);
  }
  if constexpr (Out::kMayShift)
    if (team.shifted && rounds && team.is_last())
      out.data[index - stride + kVector - 1] = narrowed<typename Out::Element>(team.carry);
  if (rounds < plan.rounds) fill_edge(words, index - base, plan.length);
}

}  // namespace gpugauss
