// How a fill reads its parameters and writes its output, by logical index in C order.
#pragma once
#include "real.cuh"

namespace gpugauss {

template <class T, int N>
struct Values { T at[N]; };

// The shape of the draw, for operands with strides. A cursor is a multi-index that moves by
// additions and carries, so a thread divides only once. Axes are listed innermost first.
template <class Index, int kDims>
struct Grid {
  struct Cursor { Index at[kDims]; };
  struct { u64 extent, leap; } axes[kDims];  // `leap` is the digit of a thread's step

  GPUGAUSS_INLINE Cursor locate(u64 logical) const {
    Cursor cursor;
    Index index = logical;
#pragma unroll
    for (int k = 0; k < kDims - 1; ++k) {
      cursor.at[k] = index % (Index)axes[k].extent;
      index /= (Index)axes[k].extent;
    }
    cursor.at[kDims - 1] = index;
    return cursor;
  }

  // Moves by one element, or by the leap.
  template <bool kLeap>
  GPUGAUSS_INLINE void move(Cursor& cursor) const {
    bool carry = !kLeap;
#pragma unroll
    for (int k = 0; k < kDims; ++k) {
      cursor.at[k] += (kLeap ? (Index)axes[k].leap : 0) + carry;
      carry = k < kDims - 1 && cursor.at[k] >= (Index)axes[k].extent;
      if (carry) cursor.at[k] -= (Index)axes[k].extent;
    }
  }

  template <int N>
  GPUGAUSS_INLINE bool within_row(const Cursor& cursor) const {
    return N == 1 || kDims == 1 || cursor.at[0] + N <= (Index)axes[0].extent;
  }
};

// The grid of a draw with no strided operand.
struct Flat {
  struct Cursor {};
  GPUGAUSS_INLINE Cursor locate(u64) const { return {}; }
  template <bool>
  GPUGAUSS_INLINE void move(Cursor&) const {}
};

template <class T>
struct alignas(8) Scalar {
  static constexpr bool kVaries = false;
  T value;

  template <int N, class Grid>
  GPUGAUSS_INLINE Values<T, N> load(const Grid&, typename Grid::Cursor) const {
    Values<T, N> values;
#pragma unroll
    for (int j = 0; j < N; ++j) values.at[j] = value;
    return values;
  }
};

// An array with any strides, in bytes. kInner is its innermost stride in elements when that is 0
// or 1, which saves the address arithmetic, and -1 otherwise.
template <class T, int kDims, int kInner>
struct Strided {
  using Element = T;
  static constexpr bool kVaries = true;
  static constexpr Working<T> value = 1;  // Stands in where a scalar is asked for, and is unused.
  char* data;
  i64 strides[kDims];

  GPUGAUSS_INLINE i64 stride(int k) const {
    return k == 0 && kInner >= 0 ? kInner * (i64)sizeof(T) : strides[k];
  }

  template <class Cursor>
  GPUGAUSS_INLINE char* address(const Cursor& cursor) const {
    char* element = data;
#pragma unroll
    for (int k = 0; k < kDims; ++k) element += (i64)cursor.at[k] * stride(k);
    return element;
  }

  // Calls use(j, element) for the N elements from the cursor on.
  template <int N, class Grid, class Use>
  GPUGAUSS_INLINE void visit(const Grid& grid, typename Grid::Cursor cursor, Use use) const {
    if (grid.template within_row<N>(cursor)) {
      char* first = address(cursor);
#pragma unroll
      for (int j = 0; j < N; ++j) use(j, *(T*)(first + j * stride(0)));
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j, grid.template move<false>(cursor)) use(j, *(T*)address(cursor));
    }
  }

  template <int N, class Grid>
  GPUGAUSS_INLINE auto load(const Grid& grid, typename Grid::Cursor cursor) const {
    Values<Working<T>, N> values;
    visit<N>(grid, cursor, [&](int j, T& element) { values.at[j] = widened(element); });
    return values;
  }

  GPUGAUSS_INLINE u32 misalignment(u64, u32) const { return 0; }

  template <int N, class Grid, class Team>
  GPUGAUSS_INLINE void store(const Grid& grid, typename Grid::Cursor cursor, u64, const Team&,
                             const Values<Working<T>, N>& values) const {
    visit<N>(grid, cursor, [&](int j, T& element) { element = narrowed<T>(values.at[j]); });
  }
};

// A C-contiguous output, written in whole vectors. kMayShift compiles in the case where pairs of
// the stream straddle the vectors' addresses.
template <class T, bool kMayShift>
struct Dense {
  using Element = T;
  T* data;

  // Elements from `index` to the next multiple of `elements` in memory.
  GPUGAUSS_INLINE u32 misalignment(u64 index, u32 elements) const {
    return -((u64)data / sizeof(T) + index) % elements;
  }

  template <int N>
  static GPUGAUSS_INLINE void store_aligned(T* to, const Values<Working<T>, N>& values) {
    constexpr int kBytes = N * sizeof(T) % 16 == 0 ? 16 : N * sizeof(T) % 8 == 0 ? 8 : 4;
    constexpr int kCount = kBytes / sizeof(T);
#pragma unroll
    for (int i = 0; i < N; i += kCount) {
      const Working<T>* from = values.at + i;
      if constexpr (sizeof(T) == 2) {
        struct alignas(kBytes) Chunk { u32 at[kCount / 2]; } chunk;
#pragma unroll
        for (int j = 0; j < kCount; j += 2) chunk.at[j / 2] = rounded_pair(T{}, from[j], from[j + 1]);
        *(Chunk*)(to + i) = chunk;
      } else {
        struct alignas(kBytes) Chunk { T at[kCount]; } chunk;
#pragma unroll
        for (int j = 0; j < kCount; ++j) chunk.at[j] = from[j];
        *(Chunk*)(to + i) = chunk;
      }
    }
  }

  // A shifted vector starts one element past an aligned address. Each thread takes its
  // neighbour's last value, which costs less than computing it and keeps the stores whole.
  template <int N, class Team>
  static GPUGAUSS_INLINE void store_shifted(T* to, const Team& team,
                                            const Values<Working<T>, N>& values) {
    Values<Working<T>, N> shifted;
    shifted.at[0] = team.from_previous(values.at[N - 1]);
#pragma unroll
    for (int j = 1; j < N; ++j) shifted.at[j] = values.at[j - 1];
    if (team.has_previous()) {
      store_aligned(to - 1, shifted);
    } else {
#pragma unroll
      for (int j = 0; j < N - 1; ++j) to[j] = narrowed<T>(values.at[j]);
    }
    if (!team.has_next()) to[N - 1] = narrowed<T>(values.at[N - 1]);
  }

  template <int N, class Grid, class Team>
  GPUGAUSS_INLINE void store(const Grid&, typename Grid::Cursor, u64 index, const Team& team,
                             const Values<Working<T>, N>& values) const {
    if constexpr (N == 1) data[index] = narrowed<T>(values.at[0]);
    else if (kMayShift && team.shifted) store_shifted(data + index, team, values);
    else store_aligned(data + index, values);
  }
};

}  // namespace gpugauss
