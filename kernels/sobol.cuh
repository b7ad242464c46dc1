// Sobol points as a source of words for the fill loop, in C order of (point, dimension).
//
// A word is linear in the bits of its point's index, so it is the XOR of one table entry per digit
// of the index. Threads need no generator state, and neighbouring threads read adjacent entries.
#pragma once
#include "lcg.cuh"

namespace gpugauss {

template <int kDigits>
struct NetWords {
  const u64* tables;  // indexed by the digit's place, the digit's value, and the dimension
  u32 dimensions, digit_bits;
  u64 point;
  u32 dimension;

  GPUGAUSS_INLINE Word next() {
    u64 word = 0;
#pragma unroll
    for (u32 k = 0; k < kDigits; ++k) {
      u32 digit = (u32)(point >> k * digit_bits) & ((1u << digit_bits) - 1);
      word ^= __ldg(tables + (((k << digit_bits) + digit) * dimensions + dimension));
    }
    leap({0, 1});
    return split(word);
  }

  struct Leap { u32 points, dimensions; };
  GPUGAUSS_INLINE Leap leap_of(u32 words, const U128&, const U128&) const {
    return {words / dimensions, words % dimensions};
  }
  GPUGAUSS_INLINE void leap(Leap by) {
    dimension += by.dimensions;
    bool carry = dimension >= dimensions;
    dimension -= carry ? dimensions : 0;
    point += by.points + carry;
  }
};

// An origin, as in origins.cuh: one run, from word number `offset`.
template <int kDigits>
struct NetStart {
  static constexpr bool kOneRun = true, kHostKnowsStart = true;
  const u64* tables;
  u64 offset;
  u32 dimensions, digit_bits;

  struct Start {
    const NetStart& net;
    u64 first;

    GPUGAUSS_INLINE NetWords<kDigits> words_at(const Tables&, u64 group, u32 words) const {
      u64 place = net.offset + group * words, point = place / net.dimensions;
      u32 dimension = place - point * net.dimensions;
      return {net.tables, net.dimensions, net.digit_bits, point, dimension};
    }
  };

  GPUGAUSS_INLINE Start start(u64, Word) const { return {*this, 0}; }
};

}  // namespace gpugauss
