// The central-limit sum of n 32-bit uniforms, scaled to unit variance. It has the Irwin-Hall
// distribution, not the normal, and is bounded by sqrt(3n) sigma. The sum uses integers, so it is
// exact.
#pragma once
#include "method.cuh"
#include "real.cuh"

namespace gpugauss {

template <class RealType, class Words>
GPUGAUSS_INLINE RealType clt_sample(Words& words, u32 terms) {
  u64 sum = 0;
#pragma unroll 8
  for (u32 k = 0; k < terms / 2; ++k) {
    Word w = words.next();
    sum += (u64)w.lo + w.hi;
  }
  if (terms & 1) sum += words.next().lo;
  i64 centred = 2 * sum - terms * 0xffffffffull;  // 2^33 (sum of uniforms - n / 2)
  double reach = sqrt(3. * terms);
  // In double, multiplying by a rounded reciprocal would exceed the error bound at the extremes.
  if constexpr (sizeof(RealType) == 8) return (double)centred * (6 * 0x1p-33) / reach;
  else return times((float)centred, (float)(6 * 0x1p-33 / reach));
}

template <class RealType, u32 kTerms>
struct Clt : MethodTraits<RealType, (kTerms + 1) / 2, 1> {
  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, RealType (&z)[kCount]) const {
#pragma unroll
    for (int j = 0; j < kCount; ++j) z[j] = clt_sample<RealType>(words, kTerms);
  }
};

}  // namespace gpugauss
