// All of the project's PTX. NVRTC has no standard headers, so these files include none.
#pragma once

#define GPUGAUSS_INLINE __device__ __forceinline__

namespace gpugauss {

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

// Integers as 32-bit limbs, least significant first. Kernel arguments hold only fields aligned to 8
// bytes, so Python can pack them without padding.
struct alignas(8) Word { u32 lo, hi; };
struct alignas(8) U128 { u32 a, b, c, d; };

struct Axis { u64 extent, step; };

struct Half { u16 bits; };
struct Bfloat16 { u16 bits; };

GPUGAUSS_INLINE u64 joined(Word w) { return (u64)w.hi << 32 | w.lo; }
GPUGAUSS_INLINE Word split(u64 x) { return {(u32)x, (u32)(x >> 32)}; }
GPUGAUSS_INLINE Word split(double x) { return {(u32)__double2loint(x), (u32)__double2hiint(x)}; }

// Both 32-bit halves of `w`, complemented where `mask` is set.
GPUGAUSS_INLINE Word flipped(Word w, u32 mask) { return {w.lo ^ mask, w.hi ^ mask}; }

GPUGAUSS_INLINE u32 mad_lo(u32 x, u32 y, u32 z) {
  u32 r;
  asm("mad.lo.u32 %0,%1,%2,%3;" : "=r"(r) : "r"(x), "r"(y), "r"(z));
  return r;
}

GPUGAUSS_INLINE Word mul_wide(u32 x, u32 y) {
  Word r;
  asm("{.reg .b64 t; mul.wide.u32 t,%2,%3; mov.b64 {%0,%1},t;}"
      : "=r"(r.lo), "=r"(r.hi) : "r"(x), "r"(y));
  return r;
}

// x * y + z mod 2^128; without kWideY, y's upper half counts as zero.
// Each mad.lo.cc / madc.hi pair becomes one IMAD.WIDE.
template <bool kWideY>
GPUGAUSS_INLINE U128 mad128(U128 x, U128 y, U128 z) {
  U128 r;
  asm("mad.lo.cc.u32 %0,%4,%6,%8; madc.hi.cc.u32 %1,%4,%6,%9;"
      "madc.lo.cc.u32 %2,%5,%7,%10; madc.hi.u32 %3,%5,%7,%11;"
      : "=&r"(r.a), "=&r"(r.b), "=&r"(r.c), "=&r"(r.d)
      : "r"(x.a), "r"(x.b), "r"(y.a), "r"(y.b), "r"(z.a), "r"(z.b), "r"(z.c), "r"(z.d));
  asm("mad.lo.cc.u32 %0,%2,%3,%0; madc.hi.u32 %1,%2,%3,%1;"
      : "+r"(r.c), "+r"(r.d) : "r"(x.c), "r"(y.a));
  r.d = mad_lo(x.d, y.a, mad_lo(x.c, y.b, r.d));
  if (kWideY) {
    asm("mad.lo.cc.u32 %0,%2,%3,%0; madc.hi.u32 %1,%2,%3,%1;"
        : "+r"(r.c), "+r"(r.d) : "r"(x.a), "r"(y.c));
    r.d = mad_lo(x.b, y.c, mad_lo(x.a, y.d, r.d));
  }
  Word cross = mul_wide(x.a, y.b);
  asm("mad.lo.cc.u32 %0,%3,%4,%0; madc.hi.cc.u32 %1,%3,%4,%1; addc.u32 %2,%2,0;"
      : "+r"(cross.lo), "+r"(cross.hi), "+r"(r.d) : "r"(x.b), "r"(y.a));
  asm("add.cc.u32 %0,%0,%3; addc.cc.u32 %1,%1,%4; addc.u32 %2,%2,0;"
      : "+r"(r.b), "+r"(r.c), "+r"(r.d) : "r"(cross.lo), "r"(cross.hi));
  return r;
}

GPUGAUSS_INLINE U128 sub128(U128 x, U128 y) {
  asm("sub.cc.u32 %0,%0,%4; subc.cc.u32 %1,%1,%5; subc.cc.u32 %2,%2,%6; subc.u32 %3,%3,%7;"
      : "+&r"(x.a), "+&r"(x.b), "+&r"(x.c), "+&r"(x.d) : "r"(y.a), "r"(y.b), "r"(y.c), "r"(y.d));
  return x;
}

GPUGAUSS_INLINE float fast_log2(float x) {
  float r;
  asm("lg2.approx.ftz.f32 %0,%1;" : "=f"(r) : "f"(x));
  return r;
}

GPUGAUSS_INLINE float fast_sqrt(float x) {
  float r;
  asm("sqrt.approx.ftz.f32 %0,%1;" : "=f"(r) : "f"(x));
  return r;
}

// Accurate to about 20 bits.
GPUGAUSS_INLINE double rough_rsqrt(double x) {
  double r;
  asm("rsqrt.approx.ftz.f64 %0,%1;" : "=d"(r) : "d"(x));
  return r;
}

GPUGAUSS_INLINE float half_value(u16 bits) {
  float r;
  asm("cvt.f32.f16 %0,%1;" : "=f"(r) : "h"(bits));
  return r;
}

// One 16-byte load from a table that no kernel writes.
GPUGAUSS_INLINE U128 load_constant(const U128* from) {
  uint4 limbs = __ldg((const uint4*)from);
  return {limbs.x, limbs.y, limbs.z, limbs.w};
}

// Stores kCount 32-bit words in one aligned store. Written in C++, it is often split into several.
template <int kCount>
GPUGAUSS_INLINE void store_words(void* to, const u32* w) {
  u64 address = __cvta_generic_to_global(to);
  if constexpr (kCount == 4)
    asm volatile("st.global.v4.b32 [%0],{%1,%2,%3,%4};"
                 : : "l"(address), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));
  else if constexpr (kCount == 2)
    asm volatile("st.global.v2.b32 [%0],{%1,%2};" : : "l"(address), "r"(w[0]), "r"(w[1]));
  else
    *(u32*)to = w[0];
}

// Two floats rounded to nearest even in one register, `first` in its low half.
#if __CUDA_ARCH__ >= 800

GPUGAUSS_INLINE u32 rounded_pair(Half, float first, float second) {
  u32 r;
  asm("cvt.rn.f16x2.f32 %0,%1,%2;" : "=r"(r) : "f"(second), "f"(first));
  return r;
}

GPUGAUSS_INLINE u32 rounded_pair(Bfloat16, float first, float second) {
  u32 r;
  asm("cvt.rn.bf16x2.f32 %0,%1,%2;" : "=r"(r) : "f"(second), "f"(first));
  return r;
}

#else

GPUGAUSS_INLINE u16 half_bits(float x) {
  u16 r;
  asm("cvt.rn.f16.f32 %0,%1;" : "=h"(r) : "f"(x));
  return r;
}

GPUGAUSS_INLINE u16 bfloat16_bits(float x) {
  u32 bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

GPUGAUSS_INLINE u32 rounded_pair(Half, float first, float second) {
  return (u32)half_bits(second) << 16 | half_bits(first);
}

GPUGAUSS_INLINE u32 rounded_pair(Bfloat16, float first, float second) {
  return (u32)bfloat16_bits(second) << 16 | bfloat16_bits(first);
}

#endif

}  // namespace gpugauss
