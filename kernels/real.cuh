// Arithmetic under one name for float and double, and conversion to and from stored elements.
//
// A value must not depend on which loop or kernel computed it. The compiler may fuse a plain
// product with an adjacent sum, and does so inconsistently. So every product that may feed a sum is
// written either as `fma` or as `times`, which is never fused. Our own kernels are also compiled
// with --fmad=false, but users' kernels may not be.
#pragma once
#include "intrinsics.cuh"

namespace gpugauss {

GPUGAUSS_INLINE float times(float x, float y) { return __fmul_rn(x, y); }
GPUGAUSS_INLINE double times(double x, double y) { return __dmul_rn(x, y); }

GPUGAUSS_INLINE Word split(i64 x) { return split((u64)x); }

GPUGAUSS_INLINE double fast_log2(double x) { return log2(x); }
GPUGAUSS_INLINE double fast_sqrt(double x) { return sqrt(x); }
GPUGAUSS_INLINE float fast_exp(float x) { return __expf(x); }
GPUGAUSS_INLINE double fast_exp(double x) { return exp(x); }
GPUGAUSS_INLINE float fast_divide(float x, float y) { return times(x, __fdividef(1.f, y)); }
GPUGAUSS_INLINE double fast_divide(double x, double y) { return x / y; }

// `x`, or NaN if it is below zero: the host cannot check a parameter that lives on the device.
// Adding zero clears the sign of -0.
GPUGAUSS_INLINE float nan_if_negative(float x) {
  return __uint_as_float(min(__float_as_uint(x + 0), 0x7fffffffu));
}
GPUGAUSS_INLINE double nan_if_negative(double x) {
  x += 0;
  return __hiloint2double(min((u32)__double2hiint(x), 0x7fffffffu), __double2loint(x));
}

// Horner's rule, highest power first.
template <class RealType, int kCount>
GPUGAUSS_INLINE RealType polynomial(const RealType (&coefficients)[kCount], RealType x) {
  RealType sum = coefficients[0];
#pragma unroll
  for (int k = 1; k < kCount; ++k) sum = fma(sum, x, coefficients[k]);
  return sum;
}

template <class Number>
GPUGAUSS_INLINE Number widened(Number x) { return x; }
GPUGAUSS_INLINE float widened(Half x) { return half_value(x.bits); }
GPUGAUSS_INLINE float widened(Bfloat16 x) { return __uint_as_float((u32)x.bits << 16); }

// The precision that an element type is computed in.
template <class Element>
using Working = decltype(widened(Element{}));

template <class Element>
GPUGAUSS_INLINE Element narrowed(Working<Element> x) {
  if constexpr (sizeof(Element) == 2) return {(u16)rounded_pair(Element{}, x, 0.f)};
  else return x;
}

// The smallest element that is not below `x`. It skips values that are subnormal in float32,
// because the GPU flushes them to zero.
template <class Element>
GPUGAUSS_INLINE Working<Element> rounded_up(double x) {
  if (sizeof(Element) < 8 && fabs(x) < 0x1p-126) x = x > 0 ? 0x1p-126 : 0;
  Element nearest = narrowed<Element>(x);
  if (widened(nearest) < x) {
    int step = x > 0 ? 1 : -1;
    if constexpr (sizeof(Element) == 2) nearest.bits += step;
    else nearest = __uint_as_float(__float_as_uint(nearest) + step);
  }
  return widened(nearest);
}

template <>
GPUGAUSS_INLINE double rounded_up<double>(double x) { return x; }

}  // namespace gpugauss
