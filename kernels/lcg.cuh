// NumPy's PCG64DXSM: a 128-bit linear congruential generator with a mixed output.
//
// m steps take the state s to s + g(m) * (step(s) - s), where g(m) = 1 + a + ... + a^(m-1).
// g does not depend on the seed, so one table of it lets every thread jump to its place.
#pragma once
#include "intrinsics.cuh"

namespace gpugauss {

GPUGAUSS_INLINE Word mul64(Word x, Word y) {
  Word r = mul_wide(x.lo, y.lo);
  r.hi = mad_lo(x.hi, y.lo, mad_lo(x.lo, y.hi, r.hi));
  return r;
}

// One base-1024 digit of a jump: g(m) and a^m for each value of the digit.
struct alignas(16) JumpDigit { U128 sum[1024], power[1024]; };

// g(count * unit), by g(m + n) = g(m) + a^m g(n). The product can exceed 2^64, so it is formed a
// digit at a time.
GPUGAUSS_INLINE U128 jump_sum(const JumpDigit* digit, u64 count, u32 unit) {
  u32 carry = (u32)(count & 1023) * unit;
  U128 sum = load_constant(digit->sum + (carry & 1023));
  auto add_digit = [&] {
    count >>= 10;
    carry = (carry >> 10) + (u32)(count & 1023) * unit;
    ++digit;
    U128 power = load_constant(digit->power + (carry & 1023));
    sum = mad128<true>(sum, power, load_constant(digit->sum + (carry & 1023)));
  };
  // Most launches need two or three digits, which are cheaper outside the loop.
  add_digit();
  if ((count | carry) >> 10) {
    add_digit();
#pragma unroll 1
    while ((count | carry) >> 10) add_digit();
  }
  return sum;
}

// The constants that every kernel receives along with its state.
struct Tables {
  Word multiplier;  // Passed at run time: as a literal it costs ptxas extra adds.
  const JumpDigit* jumps;
  const double2* box_muller;
};

struct Lcg {
  U128 state, increment;
  Word multiplier;

  GPUGAUSS_INLINE U128 stepped() const {
    return mad128<false>(state, {multiplier.lo, multiplier.hi, 0, 0}, increment);
  }

  GPUGAUSS_INLINE Word next() {
    Word h = mul64({state.c ^ state.d, state.d}, multiplier);
    Word word = mul64({h.lo ^ (h.hi >> 16), h.hi}, {state.a | 1, state.b});
    state = stepped();
    return word;
  }

  // Moves m steps, given g(m).
  GPUGAUSS_INLINE void jump(U128 sum) {
    state = mad128<true>(sub128(stepped(), state), sum, state);
  }

  // A precomputed jump of m words, to be applied repeatedly. leap_of takes m, a^m and g(m).
  struct Leap { const U128& power; U128 increment; };
  GPUGAUSS_INLINE Leap leap_of(u32, const U128& power, const U128& sum) const {
    return {power, mad128<true>(increment, sum, {})};
  }
  GPUGAUSS_INLINE void leap(const Leap& by) { state = mad128<true>(state, by.power, by.increment); }
};

}  // namespace gpugauss
