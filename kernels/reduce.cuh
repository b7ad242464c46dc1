// One pass over an array for `gpugauss.check`: a histogram, sums for moments and correlations, and
// fingerprints of windows of samples, which reveal repeats.
//
// gpugauss/_check/tally.py is the same pass in NumPy, and puts every value in the same bin. Each
// block keeps its histogram in shared memory. A thread sums a few vectors in the working precision
// and then adds that to a double, so the loop has almost no double arithmetic, yet its rounding
// error is undetectable with 10^12 samples.
#pragma once
#include "real.cuh"

namespace gpugauss {

constexpr u32 kReduceThreads = 512;
constexpr int kBinsPerSigma = 256, kZeroBin = 8 * kBinsPerSigma + 1;
constexpr int kNonFiniteBin = 2 * kZeroBin + 1, kCounts = kNonFiniteBin + 1;
constexpr int kSums = 6;
constexpr float kLargestScore = 0x1p20f;  // keeps fourth powers finite
constexpr u32 kWindow = 32, kMostPrints = 1 << 20;
constexpr u64 kMixer = 0x9e3779b97f4a7c15;

// z, and y = z^2 - 1.
template <class Real>
struct Score { Real z, y; };

template <class Real>
struct Sums {
  Real at[kSums] = {};
  Real largest = 0;  // the largest |z|

  GPUGAUSS_INLINE void add(Score<Real> previous, Score<Real> s) {
    largest = fmax(largest, fabs(s.z));
    at[0] += s.z;
    at[1] += s.y;
    at[2] = fma(s.z, s.y, at[2]);
    at[3] = fma(s.y, s.y, at[3]);
    at[4] = fma(previous.z, s.z, at[4]);
    at[5] = fma(previous.y, s.y, at[5]);
  }
};

template <class Element, class Real = Working<Element>>
GPUGAUSS_INLINE bool is_finite(Element x) {
  return fabs(widened(x)) <= (Real)(sizeof(Real) == 8 ? 0x1.fffffffffffffp1023 : 0x1.fffffep127);
}

template <class Element, class Real = Working<Element>>
GPUGAUSS_INLINE Score<Real> score_of(Element x, double loc, double inverse_scale) {
  Real z = times(widened(x) - (Real)loc, (Real)inverse_scale);
  z = is_finite(x) ? fmin(fmax(z, (Real)-kLargestScore), (Real)kLargestScore) : 0;
  return {z, fma(z, z, (Real)-1)};
}

// Adds the block's N sums to those in memory. Every thread must call it, and it is a barrier.
template <int N>
GPUGAUSS_INLINE void add_block_sums(const double (&mine)[N], double* sums) {
  __shared__ double of_warps[N][kReduceThreads / 32];
#pragma unroll
  for (int j = 0; j < N; ++j) {
    double total = mine[j];  // Only the last lane ends with the warp's sum.
#pragma unroll
    for (u32 apart = 1; apart < 32; apart *= 2) total += __shfl_up_sync(~0u, total, apart, 32);
    if (threadIdx.x % 32 == 31) of_warps[j][threadIdx.x / 32] = total;
  }
  __syncthreads();
  if (threadIdx.x < N) {
    double total = 0;
    for (double part : of_warps[threadIdx.x]) total += part;
    atomicAdd(sums + threadIdx.x, total);
  }
}

// The sums z'z and y'y for neighbours along an axis: earlier[i] and later[i] are neighbours.
template <class Element>
struct Pairs {
  const Element *earlier, *later;
  u64 count;  // below 2^31
  double loc, inverse_scale;
  double* sums;

  GPUGAUSS_INLINE void operator()() const {
    Working<Element> of_z = 0, of_y = 0;
    u32 stride = gridDim.x * kReduceThreads;
#pragma unroll 8
    for (u32 i = blockIdx.x * kReduceThreads + threadIdx.x; i < (u32)count; i += stride) {
      auto a = score_of(earlier[i], loc, inverse_scale), b = score_of(later[i], loc, inverse_scale);
      of_z = fma(a.z, b.z, of_z);
      of_y = fma(a.y, b.y, of_y);
    }
    add_block_sums<2>({of_z, of_y}, sums);
  }
};

// Each launch adds to the totals, so launches can be queued without synchronizing with the host.
template <class Element>
struct Reduce {
  using Real = Working<Element>;
  static constexpr int kVector = 16 / sizeof(Element), kBatch = 4;
  struct alignas(16) Vector { Element at[kVector]; };

  const Element* values;
  u64 count;  // below 2^31
  double loc, inverse_scale;
  u64* counts;
  double* sums;
  const Score<double>* before;  // the last score of the previous launch
  Score<double>* last;
  double far;   // A score beyond this anchors a fingerprint.
  u64* prints;  // the number of fingerprints, then the first kMostPrints of them
  u64 row;      // the length of a table's row, or 0
  u64* largest;  // the bits of a double

  GPUGAUSS_INLINE Score<Real> score(Element x) const { return score_of(x, loc, inverse_scale); }

  GPUGAUSS_INLINE Score<Real> counted(Element x, u32* histogram) const {
    Score<Real> s = score(x);
    int steps = min((int)ceil(fabs(s.z) * kBinsPerSigma), kZeroBin);
    int bin = s.z < 0 ? kZeroBin - steps : kZeroBin + steps;
    atomicAdd(histogram + (is_finite(x) ? bin : kNonFiniteBin), 1u);
    return s;
  }

  GPUGAUSS_INLINE void fingerprint(u32 index, u64 stride) const {
    if (index < (kWindow - 1) * stride) return;
    u64 print = 0;
#pragma unroll 2
    for (u32 back = 0; back < kWindow; ++back) {
      print = (print ^ joined(split((double)widened(values[index - back * (u32)stride])))) * kMixer;
      print ^= print >> 32;
    }
    u64 place = atomicAdd(prints, 1ull);
    if (place < kMostPrints) prints[1 + place] = print;
  }

  GPUGAUSS_INLINE void fingerprint_if_far(u32 index) const {
    if (!(fabs(score(values[index]).z) > (Real)far)) return;
    fingerprint(index, 1);
    if (row) fingerprint(index, row);
  }

  // Adds kSize vectors that lie `stride` apart. All loads are issued first, to overlap their
  // latency.
  template <int kSize>
  GPUGAUSS_INLINE void add_vectors(const Vector* first, u32 stride, u32* histogram,
                                   Sums<double>& totals) const {
    Vector vectors[kSize];
    Element preceding[kSize];
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      vectors[k] = first[k * stride];
      preceding[k] = ((const Element*)(first + k * stride))[-1];
    }
    Sums<Real> partial;
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      Score<Real> previous = score(preceding[k]);
#pragma unroll
      for (int j = 0; j < kVector; ++j) {
        Score<Real> s = counted(vectors[k].at[j], histogram);
        partial.add(previous, s);
        previous = s;
      }
    }
#pragma unroll
    for (int j = 0; j < kSums; ++j) totals.at[j] += partial.at[j];
    totals.largest = fmax(totals.largest, (double)partial.largest);
    if (__builtin_expect(partial.largest > (Real)far, 0)) {
      u32 start = (const Element*)first - values;
#pragma unroll 1
      for (u32 i = 0; i < kSize * kVector; ++i)
        fingerprint_if_far(start + i / kVector * stride * kVector + i % kVector);
    }
  }

  GPUGAUSS_INLINE void add_single(u32 index, u32* histogram, Sums<double>& totals) const {
    auto wide = [](Score<Real> s) { return Score<double>{s.z, s.y}; };
    totals.add(index ? wide(score(values[index - 1])) : *before,
               wide(counted(values[index], histogram)));
    fingerprint_if_far(index);
  }

  GPUGAUSS_INLINE void publish(const u32* histogram, const Sums<double>& totals) const {
    add_block_sums(totals.at, sums);
    u64 bits = joined(split((double)totals.largest));  // Non-negative doubles sort like their bits.
    if (bits > *(volatile u64*)largest) atomicMax(largest, bits);
    for (u32 bin = threadIdx.x; bin < kCounts; bin += kReduceThreads)
      if (histogram[bin]) atomicAdd(counts + bin, (u64)histogram[bin]);
  }

  GPUGAUSS_INLINE void operator()() const {
    __shared__ u32 histogram[kCounts];
    for (u32 bin = threadIdx.x; bin < kCounts; bin += kReduceThreads) histogram[bin] = 0;
    __syncthreads();

    // The head runs to the next 128-byte line. It is never empty, so a value precedes each vector.
    u32 head = min((128 - (u64)values % 128) / sizeof(Element), count);
    u32 vectors = (count - head) / kVector, body = vectors * kVector;
    u32 thread = blockIdx.x * kReduceThreads + threadIdx.x, stride = gridDim.x * kReduceThreads;
    Sums<double> totals;
    if (thread < count - body)
      add_single(thread < head ? thread : thread + body, histogram, totals);
    if (thread == 0) {
      Score<Real> s = score(values[count - 1]);
      *last = {s.z, s.y};
    }

    const Vector* aligned = (const Vector*)(values + head);
    u32 index = thread;
#pragma unroll 1
    for (; index + (kBatch - 1) * stride < vectors; index += kBatch * stride)
      add_vectors<kBatch>(aligned + index, stride, histogram, totals);
#pragma unroll 1
    for (; index < vectors; index += stride) add_vectors<1>(aligned + index, 0, histogram, totals);
    publish(histogram, totals);
  }
};

}  // namespace gpugauss
