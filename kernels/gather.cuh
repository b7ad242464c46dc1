// The elements of a lazy array that are selected by an array of indices.
//
// These elements lie in short runs scattered over the stream. So each thread jumps to a few
// consecutive samples of its own, whereas the fill loop shares one long run among a team.
#pragma once
#include "fill.cuh"

namespace gpugauss {

// A parameter's array. `stride` is that of the indexed axis, or 0 if it does not vary along it.
template <class T, int kDims>
struct Table {
  Strided<T, kDims, -1> array;
  i64 stride;
};

template <class T, int kDims>
GPUGAUSS_INLINE T value_of(const Table<T, kDims>& table, const i64 (&at)[kDims], u64 picked) {
  return table.array.data[table.array.offset(at) + (i64)picked * table.stride];
}

template <class T, int kDims>
GPUGAUSS_INLINE T value_of(const Scalar<T>& scalar, const i64 (&)[kDims], u64) {
  return scalar.value;
}

// The innermost axis is a run, which is cut into pieces of kPiece values, one for each thread.
template <class Index, class Element, int kDims, int kPiece>
struct Gather {
  Tables tables;
  HostStart corner;
  u64 threads, length;
  Grid<i64, kDims, 0> pieces;  // `step` is the number of samples between an axis's elements
  u64 extent, step;            // of the indexed axis
  Strided<Index, kDims, -1> indices;
  Strided<Element, kDims, -1> out;

  template <class Transform, class Method, class... Parameters>
  GPUGAUSS_INLINE void fill(const Parameters&... parameters) const {
    using Real = Working<Element>;
    constexpr int kGroup = Method::kSamples;
    Context context{shared_copy<Method::kTableEntries>(tables.box_muller), false};
    u64 thread = (u64)blockIdx.x << kBlockBits | threadIdx.x;
    if (thread >= threads) return;
    auto spot = pieces.locate(thread);
    i64 begin = spot.at[0] *= kPiece;
    int count = min(length - begin, (u64)kPiece);

    Index index = indices.data[indices.offset(spot.at)];
    u64 picked = index;
    if constexpr (Index(-1) < Index(1)) picked += index < 0 ? extent : 0;
    bool is_inside = picked < extent;
    if (!is_inside) picked = 0;

    Start start = corner.start(0, tables.multiplier);
    start.first += picked * step;
#pragma unroll
    for (int k = 0; k < kDims; ++k) start.first += spot.at[k] * pieces.axes[k].step;
    Lcg words = start.words_at(tables, start.first / kGroup, Method::kWords);
#pragma unroll 1
    for (int done = -(int)(start.first % kGroup); done < count; done += kGroup) {
      typename Method::Sample group[kGroup];
      Method().generate(words, context, group);
#pragma unroll
      for (int j = 0; j < kGroup; ++j) {
        if (done + j < 0 || done + j >= count) continue;
        spot.at[0] = begin + done + j;
        Real value = Transform(value_of(parameters, spot.at, picked)...)(group[j], spot.at[0] & 1);
        // An index out of range gives NaN: the host cannot check it without synchronizing.
        out.data[out.offset(spot.at)] =
            narrowed<Element>(is_inside ? value : nan_if_negative((Real)-1));
      }
    }
  }
};

}  // namespace gpugauss
