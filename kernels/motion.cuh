// An increment of a Brownian motion, as gpugauss/_backends/increment.py describes it.
//
// A thread adds up all the terms of one vector of elements, in registers. Jumps commute, so it
// jumps once to its place in the root's stream, and from there once to each node's stream.
#pragma once
#include "box_muller.cuh"
#include "fill.cuh"

namespace gpugauss {

// The terms of the start, then those of the end, then the coarse ones.
template <int kMaxTerms>
struct Terms {
  u64 nodes[kMaxTerms];
  double weights[kMaxTerms];
  u32 end_from, coarse_from, count;
};

// With kAligned, the output is dense, and its rows are whole vectors at aligned addresses.
template <class Real, class Grid, class Out, bool kAligned, int kMaxTerms>
struct Increment {
  Tables tables, stream_tables;
  const PcgState* roots;
  u64 rows, length;
  Dense<Real, false> start_total, end_total;  // null for a sum that is not kept
  Grid grid;
  Out out;
  Terms<kMaxTerms> terms;

  static constexpr int kVector = 16 / sizeof(Real);
  static constexpr int kAtOnce = kAligned ? kVector : 1;
  using Vector = Values<Real, kVector>;
  static_assert(kMaxTerms <= kBlockThreads);

  // `read` and `write` access only the first `count` values of a vector.
  GPUGAUSS_INLINE Vector read(const Dense<Real, false>& array, u64 index, u32 count) const {
    Vector values{};
#pragma unroll
    for (int j = 0; j < kVector; j += kAtOnce) {
      if (j >= count) break;
      auto piece = array.template load<kAtOnce>(Flat(), {}, index + j, Team<Real>{});
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) values.at[j + k] = piece.at[k];
    }
    return values;
  }

  template <class Layout, class Array>
  GPUGAUSS_INLINE void write(const Layout& layout, const Array& array, u64 index, u32 count,
                             const Vector& values) const {
    Team<Real> alone{};
    auto spot = layout.locate(index);
#pragma unroll
    for (int j = 0; j < kVector; j += kAtOnce, layout.template move<false>(spot)) {
      if (j >= count) break;
      Values<Real, kAtOnce> piece;
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) piece.at[k] = values.at[j + k];
      array.store(layout, spot, index + j, alone, piece);
    }
  }

  GPUGAUSS_INLINE void operator()() const {
    using Method = BoxMuller<Real>;
    __shared__ U128 jumps[kMaxTerms];
    __shared__ Real weights[kMaxTerms];
    if (threadIdx.x < terms.count) {
      jumps[threadIdx.x] = jump_sum(stream_tables.jumps, terms.nodes[threadIdx.x], 1);
      weights[threadIdx.x] = terms.weights[threadIdx.x];
    }
    Context context{shared_copy<Method::kTableEntries>(tables.box_muller), false};
    __syncthreads();

    u64 vectors = (length + kVector - 1) / kVector;  // in a row
    u64 thread = (u64)blockIdx.x << kBlockBits | threadIdx.x;
    u64 row = thread / vectors, first = thread % vectors * kVector;
    if (row >= rows) return;
    u64 index = row * length + first;
    u32 count = min(length - first, (u64)kVector);
    const Lcg here = Start{{roots[row].state, roots[row].increment, tables.multiplier}}.words_at(
        tables, first / Method::kSamples, Method::kWords);

    auto add = [&](Vector sum, u32 from, u32 to) {
#pragma unroll 2
      for (u32 term = from; term < to; ++term) {
        Lcg words = here;
        words.jump(jumps[term]);
        Real z[kVector];
        Method().generate(words, context, z);
#pragma unroll
        for (int j = 0; j < kVector; ++j) sum.at[j] = fma(weights[term], z[j], sum.at[j]);
      }
      return sum;
    };
    auto endpoint = [&](const Dense<Real, false>& total, u32 from, u32 to) {
      if (total.data && from == to) return read(total, index, count);
      Vector sum = add({}, from, to);
      if (total.data) write(Flat(), total, index, count, sum);
      return sum;
    };
    Vector start = endpoint(start_total, 0, terms.end_from);
    Vector values = endpoint(end_total, terms.end_from, terms.coarse_from);
#pragma unroll
    for (int j = 0; j < kVector; ++j) values.at[j] -= start.at[j];
    write(grid, out, index, count, add(values, terms.coarse_from, terms.count));
  }
};

}  // namespace gpugauss
