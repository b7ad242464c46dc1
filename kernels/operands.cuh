// How a fill reads its parameters and writes its output, by logical index in C order.
#pragma once
#include "real.cuh"

namespace gpugauss {

constexpr u32 kBlockBits = 8, kBlockThreads = 1 << kBlockBits, kWarpBits = 5;

template <class T, int N>
struct Values { T at[N]; };

// The shape of the draw, for operands with strides. A Spot is a multi-index that advances by
// additions and carries, so a thread divides only once. Axes are listed innermost first. Index is
// int when every index and offset fits in one, and i64 otherwise.
template <class Index, int kDims, int kMostCrossings>
struct Grid {
  // Row ends that one vector may cross: none, one (with two axes only), or 2 for any number.
  static constexpr int kCrossings = kMostCrossings;
  struct Spot { Index at[kDims]; };
  Axis axes[kDims];  // `step` is that axis's digit of a thread's leap

  GPUGAUSS_INLINE Spot locate(u64 logical) const {
    Spot spot;
    Index index = logical;
#pragma unroll
    for (int k = 0; k < kDims - 1; ++k) {
      spot.at[k] = index % (Index)axes[k].extent;
      index /= (Index)axes[k].extent;
    }
    spot.at[kDims - 1] = index;
    return spot;
  }

  // Moves by one element, or by the leap.
  template <bool kLeap>
  GPUGAUSS_INLINE void move(Spot& spot) const {
    bool carry = !kLeap;
#pragma unroll
    for (int k = 0; k < kDims; ++k) {
      spot.at[k] += (kLeap ? (Index)axes[k].step : 0) + carry;
      carry = k < kDims - 1 && spot.at[k] >= (Index)axes[k].extent;
      if (carry) spot.at[k] -= (Index)axes[k].extent;
    }
  }
};

// The grid of a draw with no strided operand.
struct Flat {
  struct Spot {};
  GPUGAUSS_INLINE Spot locate(u64) const { return {}; }
  template <bool>
  GPUGAUSS_INLINE void move(Spot&) const {}
};

template <class T>
struct alignas(8) Scalar {
  static constexpr bool kVaries = false;
  T value;

  template <int N, class... Unused>
  GPUGAUSS_INLINE Values<T, N> load(const Unused&...) const {
    Values<T, N> values;
#pragma unroll
    for (int j = 0; j < N; ++j) values.at[j] = value;
    return values;
  }
};

template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector { T at[N]; };

template <class T, bool kMayShiftVectors>
struct Dense;

// An array with any strides, in elements. kInner is its innermost stride when that is 0 or 1, which
// saves address arithmetic, and -1 otherwise. kInner = kAligned means a stride of 1 where each
// vector is also aligned and within one row, so that it takes a single load or store.
[[maybe_unused]] constexpr int kAligned = 2;

template <class T, int kDims, int kInner>
struct Strided {
  using Element = T;
  static constexpr bool kVaries = true, kMayShift = false;
  static constexpr Working<T> value = 1;  // An unused placeholder for a scalar's value.
  T* data;
  i64 strides[kDims];

  GPUGAUSS_INLINE i64 stride(int k) const {
    return k == 0 && kInner >= 0 ? kInner > 0 : strides[k];
  }

  template <class Index>
  GPUGAUSS_INLINE Index offset(const Index (&at)[kDims]) const {
    Index sum = 0;
#pragma unroll
    for (int k = 0; k < kDims; ++k) sum += at[k] * (Index)stride(k);
    return sum;
  }

  // Calls use(j, element) for the N elements from the spot on.
  template <int N, class Grid, class Use>
  GPUGAUSS_INLINE void visit(const Grid& grid, typename Grid::Spot spot, Use use) const {
    if constexpr (Grid::kCrossings == 0) {
      T* first = data + offset(spot.at);
#pragma unroll
      for (int j = 0; j < N; ++j) use(j, first[j * stride(0)]);
    } else if constexpr (Grid::kCrossings == 1) {
      using Index = decltype(offset(spot.at));
      Index extent = grid.axes[0].extent, room = extent - spot.at[0], here = offset(spot.at);
      T *first = data + here, *wrapped = data + (here + (Index)(stride(1) - extent * stride(0)));
#pragma unroll
      for (int j = 0; j < N; ++j) use(j, (j == 0 || j < room ? first : wrapped)[j * stride(0)]);
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        use(j, data[offset(spot.at)]);
        if (j < N - 1) grid.template move<false>(spot);
      }
    }
  }

  template <int N, class Grid, class Team>
  GPUGAUSS_INLINE auto load(const Grid& grid, typename Grid::Spot spot, u64,
                            const Team&) const {
    Values<Working<T>, N> values;
    if constexpr (kInner == kAligned) {
      auto vector = *(const Vector<T, N>*)(data + offset(spot.at));
#pragma unroll
      for (int j = 0; j < N; ++j) values.at[j] = widened(vector.at[j]);
    } else if constexpr (kInner == 0 && Grid::kCrossings == 1 && N > 2) {  // one or two values
      using Index = decltype(offset(spot.at));
      Index room = (Index)grid.axes[0].extent - spot.at[0], here = offset(spot.at);
      auto first = widened(data[here]);
      auto next = widened(data[room < N ? here + (Index)stride(1) : here]);
#pragma unroll
      for (int j = 0; j < N; ++j) values.at[j] = j == 0 || j < room ? first : next;
    } else {
      visit<N>(grid, spot, [&](int j, T& element) { values.at[j] = widened(element); });
    }
    return values;
  }

  GPUGAUSS_INLINE u32 misalignment(u64, u32) const { return 0; }

  template <int N, class Grid, class Team>
  GPUGAUSS_INLINE void store(const Grid& grid, typename Grid::Spot spot, u64, const Team&,
                             const Values<Working<T>, N>& values) const {
    if constexpr (kInner == kAligned && N > 1)
      Dense<T, false>::store_aligned(data + offset(spot.at), values);
    else
      visit<N>(grid, spot, [&](int j, T& element) { element = narrowed<T>(values.at[j]); });
  }
};

// A C-contiguous array, read and written in whole vectors: the output, or a parameter that is the
// output itself. kMayShift enables the code for when the stream's pairs straddle vector boundaries.
template <class T, bool kMayShiftVectors>
struct Dense {
  using Element = T;
  static constexpr bool kVaries = true, kMayShift = kMayShiftVectors;
  static constexpr Working<T> value = 1;
  T* data;

  // Elements from `index` to the next multiple of `elements` in memory.
  GPUGAUSS_INLINE u32 misalignment(u64 index, u32 elements) const {
    return -((u64)data / sizeof(T) + index) & (elements - 1);
  }

  template <int N, class Grid, class Team>
  GPUGAUSS_INLINE auto load(const Grid&, typename Grid::Spot, u64 index, const Team& team) const {
    Vector<T, N> vector;
    if (kMayShift && team.shifted) {
#pragma unroll
      for (int j = 0; j < N; ++j) vector.at[j] = data[index + j];
    } else {
      vector = *(const Vector<T, N>*)(data + index);
    }
    Values<Working<T>, N> values;
#pragma unroll
    for (int j = 0; j < N; ++j) values.at[j] = widened(vector.at[j]);
    return values;
  }

  // Only multivariate draws have vectors of more than 16 bytes, which take several stores. If there
  // is room, a warp rearranges them through shared memory so that each store coalesces.
  template <int kPieces, int kPieceWords>
  static GPUGAUSS_INLINE void store_pieces(u32* to, const u32* words) {
    struct alignas(4 * kPieceWords) Piece { u32 at[kPieceWords]; };
    constexpr int kPitch = kPieces | 1;  // Odd, to avoid bank conflicts.
    if constexpr (kPieces == 1 || kBlockThreads * kPitch * sizeof(Piece) > 40 << 10) {
#pragma unroll
      for (int i = 0; i < kPieces * kPieceWords; i += kPieceWords)
        store_words<kPieceWords>(to + i, words + i);
    } else {
      __shared__ Piece staged[kBlockThreads][kPitch];
      u32 lane = threadIdx.x % 32;
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kPieces; ++i) {
        Piece piece;
#pragma unroll
        for (int j = 0; j < kPieceWords; ++j) piece.at[j] = words[i * kPieceWords + j];
        staged[threadIdx.x][i] = piece;
      }
      __syncwarp();
      to -= lane * (kPieces - 1) * kPieceWords;
#pragma unroll
      for (int i = 0; i < kPieces; ++i) {
        u32 place = 32 * i + lane;
        Piece piece = staged[threadIdx.x - lane + place / kPieces][place % kPieces];
        store_words<kPieceWords>(to + 32 * i * kPieceWords, piece.at);
      }
    }
  }

  template <int N>
  static GPUGAUSS_INLINE void store_aligned(T* to, const Values<Working<T>, N>& values) {
    constexpr int kWords = N * sizeof(T) / 4;
    constexpr int kAtOnce = kWords % 4 == 0 ? 4 : kWords % 2 == 0 ? 2 : 1;
    u32 words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const auto& at = values.at;
      if constexpr (sizeof(T) == 1)
        words[i] = at[4 * i] | at[4 * i + 1] << 8 | at[4 * i + 2] << 16 | at[4 * i + 3] << 24;
      else if constexpr (sizeof(T) == 2) words[i] = rounded_pair(T{}, at[2 * i], at[2 * i + 1]);
      else if constexpr (sizeof(T) == 4) words[i] = __float_as_uint(at[i]);
      else words[i] = i % 2 ? split(at[i / 2]).hi : split(at[i / 2]).lo;
    }
    store_pieces<kWords / kAtOnce, kAtOnce>((u32*)to, words);
  }

  // A shifted vector starts one element past an aligned address. Each thread gets the preceding
  // value from its neighbour, which is cheaper than computing it and keeps the stores aligned. The
  // last value of a segment is stored by `fill`.
  template <int N, class Team>
  static GPUGAUSS_INLINE void store_shifted(T* to, Team& team,
                                            const Values<Working<T>, N>& values) {
    Values<Working<T>, N> shifted;
    shifted.at[0] = team.preceding(values.at[N - 1]);
#pragma unroll
    for (int j = 1; j < N; ++j) shifted.at[j] = values.at[j - 1];
    if (__builtin_expect(team.vectors_before, 1)) {
      store_aligned(to - 1, shifted);
    } else {
#pragma unroll
      for (int j = 0; j < N - 1; ++j) to[j] = narrowed<T>(values.at[j]);
    }
    team.vectors_before = 1;
  }

  template <int N, class Grid, class Team>
  GPUGAUSS_INLINE void store(const Grid&, typename Grid::Spot, u64 index, Team& team,
                             const Values<Working<T>, N>& values) const {
    if constexpr (N == 1) data[index] = narrowed<T>(values.at[0]);
    else if (kMayShift && team.shifted) store_shifted(data + index, team, values);
    else store_aligned(data + index, values);
  }
};

}  // namespace gpugauss
