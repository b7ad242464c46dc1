// What CUDA gives a kernel, in plain C++. It includes no heavy header, so kernels compile fast.
#pragma once
#include "scheduler.h"

#define __device__
#define __global__
#define __constant__ const
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(16) double2 { double x, y; };

#define BOTH_PRECISIONS(name) \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BOTH_PRECISIONS_2(name) \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

namespace standin {
BOTH_PRECISIONS(sqrt) BOTH_PRECISIONS(exp) BOTH_PRECISIONS(expm1) BOTH_PRECISIONS(log)
BOTH_PRECISIONS(log2) BOTH_PRECISIONS(log1p) BOTH_PRECISIONS(erfc) BOTH_PRECISIONS(fabs)
BOTH_PRECISIONS(floor) BOTH_PRECISIONS(rint) BOTH_PRECISIONS(ceil)
BOTH_PRECISIONS(sin) BOTH_PRECISIONS(cos)
BOTH_PRECISIONS_2(fmin) BOTH_PRECISIONS_2(fmax) BOTH_PRECISIONS_2(nextafter)
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float expf(float x) { return __builtin_expf(x); }
inline float fmaxf(float x, float y) { return __builtin_fmaxf(x, y); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> T min(T x, T y) { return y < x ? y : x; }
template <class T> T max(T x, T y) { return y > x ? y : x; }

template <class T>
T erfcx(T value) {
  long double x = value;
  if (x < 25) return __builtin_expl(x * x) * __builtin_erfcl(x);
  long double sum = 1;
  for (int k = 12; k; --k) sum = 1 - (2 * k - 1) * sum / (2 * x * x);
  return sum / (x * 1.7724538509055160273L);
}

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __double2hiint(double x) { return __builtin_bit_cast(unsigned long long, x) >> 32; }
inline int __double2loint(double x) { return __builtin_bit_cast(unsigned long long, x); }
inline double __hiloint2double(unsigned hi, unsigned lo) {
  return __builtin_bit_cast(double, (unsigned long long)hi << 32 | lo);
}
inline unsigned __funnelshift_r(unsigned lo, unsigned hi, unsigned shift) {
  return ((unsigned long long)hi << 32 | lo) >> (shift & 31);
}
inline float __fmul_rn(float x, float y) { return x * y; }
inline double __dmul_rn(double x, double y) { return x * y; }

// The approximate instructions add their largest documented error, with a sign that is a hash of
// the argument.
inline double sign_for(float x) { return __float_as_uint(x) * 0x9e3779b1u >> 31 ? 1 : -1; }
inline float skewed(float x, double exact, double relative) {
  return exact * (1 + sign_for(x) * relative);
}
inline float __sinf(float x) { return __builtin_sin(x) + sign_for(x) * 3.6e-7; }  // 2^-21.41
inline float __cosf(float x) { return __builtin_cos(x) + sign_for(x) * 4.2e-7; }  // 2^-21.19
inline float __log2f(float x) {
  double exact = __builtin_log2(x);
  return x >= .5f && x <= 2 ? exact + sign_for(x) * 0x1p-22 : skewed(x, exact, 0x1p-22);
}
inline float __expf(float x) {
  return skewed(x, __builtin_exp(x), 0x1p-23 * (2 + fmin(fabs(x), 99.f)));
}
inline float __fdividef(float x, float y) { return skewed(y, (double)x / y, 0x1p-22); }
inline float approximate_sqrt(float x) { return skewed(x, __builtin_sqrt(x), 0x1p-23); }
inline double approximate_rsqrt(double x) { return (1 + sign_for(x) * 0x1p-20) / sqrt(x); }

inline void __syncthreads() { block_barrier(); }

template <class T>
T __shfl_up_sync(unsigned members, T value, unsigned delta, unsigned width) {
  unsigned lane = threadIdx.x & 31;
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = warp_exchange(members, bits, lane % width < delta ? lane : lane - delta);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T, class U>
T atomicAdd(T* address, U value) {
  T old = *address;
  *address = old + value;
  return old;
}

template <class T>
T argument(const void* bytes) {
  T value;
  __builtin_memcpy((void*)&value, bytes, sizeof value);
  return value;
}

template <int...> struct Places {};
template <int N, int... kRest> struct FirstPlaces : FirstPlaces<N - 1, N - 1, kRest...> {};
template <int... kAll> struct FirstPlaces<0, kAll...> { using Type = Places<kAll...>; };

// Unlike a GPU, this checks the arguments' number and sizes against the kernel.
template <class... Arguments>
const char* launch(void (*kernel)(Arguments...), const Request& request) {
  unsigned i = 0;
  if (request.count != sizeof...(Arguments) || ((request.sizes[i++] != sizeof(Arguments)) || ...))
    return "the arguments do not match the kernel's parameters";
  auto thread = [&] {
    [&]<int... kPlaces>(Places<kPlaces...>) {
      kernel(argument<Arguments>(request.arguments[kPlaces])...);
    }(typename FirstPlaces<sizeof...(Arguments)>::Type{});
  };
  return run_grid(request, [](void* call) { (*(decltype(thread)*)call)(); }, &thread);
}
}  // namespace standin
