// How a fill reads its parameters and writes its output, by logical index in C order.
#pragma once
#include "real.cuh"

namespace gpugauss {

template <class T, int N>
struct Values { T at[N]; };

// The shape of the draw, for operands with strides. A cursor is a multi-index that moves by
// additions and carries, so a thread divides only once. Axes are listed innermost first.
// Index is int when every index and offset fits it, and i64 otherwise.
template <class Index, int kDims, int kMostCrossings>
struct Grid {
  // Row ends that one vector may pass: none, one (with two axes only), or 2 for any number.
  static constexpr int kCrossings = kMostCrossings;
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

// An array with any strides, in elements. kInner is its innermost stride when that is 0 or 1,
// which saves address arithmetic, and -1 otherwise.
template <class T, int kDims, int kInner>
struct Strided {
  using Element = T;
  static constexpr bool kVaries = true;
  static constexpr Working<T> value = 1;  // Stands in where a scalar is asked for, and is unused.
  T* data;
  i64 strides[kDims];

  GPUGAUSS_INLINE i64 stride(int k) const { return k == 0 && kInner >= 0 ? kInner : strides[k]; }

  template <class Index>
  GPUGAUSS_INLINE Index offset(const Index (&at)[kDims]) const {
    Index sum = 0;
#pragma unroll
    for (int k = 0; k < kDims; ++k) sum += at[k] * (Index)stride(k);
    return sum;
  }

  // Calls use(j, element) for the N elements from the cursor on.
  template <int N, class Grid, class Use>
  GPUGAUSS_INLINE void visit(const Grid& grid, typename Grid::Cursor cursor, Use use) const {
    if constexpr (Grid::kCrossings == 0) {
      T* first = data + offset(cursor.at);
#pragma unroll
      for (int j = 0; j < N; ++j) use(j, first[j * stride(0)]);
    } else if constexpr (Grid::kCrossings == 1) {
      using Index = decltype(offset(cursor.at));
      Index extent = grid.axes[0].extent, room = extent - cursor.at[0], here = offset(cursor.at);
      T *first = data + here, *wrapped = data + (here + (Index)(stride(1) - extent * stride(0)));
#pragma unroll
      for (int j = 0; j < N; ++j) use(j, (j == 0 || j < room ? first : wrapped)[j * stride(0)]);
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        use(j, data[offset(cursor.at)]);
        if (j < N - 1) grid.template move<false>(cursor);
      }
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
    constexpr int kWords = N * sizeof(T) / 4;
    constexpr int kAtOnce = kWords % 4 == 0 ? 4 : kWords % 2 == 0 ? 2 : 1;
    u32 words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const auto& at = values.at;
      if constexpr (sizeof(T) == 2) words[i] = rounded_pair(T{}, at[2 * i], at[2 * i + 1]);
      else if constexpr (sizeof(T) == 4) words[i] = __float_as_uint(at[i]);
      else words[i] = i % 2 ? split(at[i / 2]).hi : split(at[i / 2]).lo;
    }
#pragma unroll
    for (int i = 0; i < kWords; i += kAtOnce) store_words<kAtOnce>((u32*)to + i, words + i);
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
