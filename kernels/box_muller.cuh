// Box-Muller: sqrt(-2 ln u) times the cosine, then the sine, of 2 pi t. It takes a fixed number of
// words, so the stream can seek, and has no rejection loop to make a warp diverge.
#pragma once
#include "method.cuh"
#include "real.cuh"

namespace gpugauss {

template <class RealType>
struct BoxMuller;

// One word per pair: 41 bits of u, reaching 7.63 sigma, and 23 bits of t. It uses the hardware's
// approximate instructions, and one rarely taken branch corrects very large and very small radii.
template <>
struct BoxMuller<float> : MethodTraits<float, 1, 2> {
  static GPUGAUSS_INLINE float minus_two_log(float u) {
    return times(-1.3862943611198906f, fast_log2(u));
  }

  // Below kEdge when u < 2^-13, where the low radius bits matter, or 1 - u <= 2^-10, where the
  // hardware logarithm's absolute error would swamp a small radius.
  static GPUGAUSS_INLINE u32 edge_key(Word w) { return w.hi + (1u << 22); }
  static constexpr u32 kEdge = (1u << 22) + (1u << 19);

  static GPUGAUSS_INLINE float edge_radius_squared(Word w) {
    u32 near_one = (int)w.hi >> 31;
    float low_bits = (float)(((w.lo ^ near_one) >> 22) | 1) * 0x1p-42f;
    float t = fmaf((float)(w.hi ^ near_one), 0x1p-32f, low_bits);  // u, or 1 - u
    return near_one ? t * fmaf(t, fmaf(t, 2.f / 3, 1.f), 2.f) : minus_two_log(t);
  }

  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context&, float (&z)[kCount]) const {
    constexpr int kPairs = kCount / 2;
    Word w[kPairs];
    float radius_squared[kPairs];
    u32 key = ~0u;
#pragma unroll
    for (int j = 0; j < kPairs; ++j) {
      w[j] = words.next();
      radius_squared[j] = minus_two_log((float)w[j].hi * 0x1p-32f);
      key = min(key, edge_key(w[j]));
    }
    if (__builtin_expect(key < kEdge, 0)) {
#pragma unroll
      for (int j = 0; j < kPairs; ++j)
        if (edge_key(w[j]) < kEdge) radius_squared[j] = edge_radius_squared(w[j]);
    }
#pragma unroll
    for (int j = 0; j < kPairs; ++j) {
      float angle = (float)(int)(w[j].lo * 512 + 256) * (3.14159265358979f * 0x1p-31f);
      float radius = fast_sqrt(radius_squared[j]);
      z[2 * j] = times(radius, __cosf(angle));
      z[2 * j + 1] = times(radius, __sinf(angle));
    }
  }
};

// These are in constant memory because, as literals, each costs two moves per iteration. The last
// is the angle between table entries, reduced slightly so that rounding error cannot put a sample
// exactly on an axis and make it zero.
static __constant__ double kBoxMullerSeries[] = {
    1. / 3, -2. / 5, -2. / 3, -1.3862943611198906, 1. / 120, -1. / 6, -1. / 720, 1. / 24,
    6.283185307179586 / 256 * (1 - 0x1p-48)};

// Two words per pair, reaching 9.49 sigma. A table and short series replace the library functions,
// which run at half the speed. The table (gpugauss/_backends/cuda/tables.py) has 128 entries of
// (1/c, -2 ln(c/2)) for mantissas near c, then 256 entries of (cos, sin).
template <>
struct BoxMuller<double> : MethodTraits<double, 2, 2> {
  static constexpr int kTableEntries = 384;

  static GPUGAUSS_INLINE double radius(Word w, const double2* table) {
    const double* k = kBoxMullerSeries;
    double u = (double)joined(w) + 0.5;
    int high = __double2hiint(u);
    double2 entry = table[(high >> 13) & 127];
    double mantissa = __hiloint2double((high & 0xfffff) | 0x3ff00000, __double2loint(u));
    double x = fma(mantissa, entry.x, -1.);
    double exponent = __hiloint2double(0x43300000, high >> 20) - (0x1p52 + 1086);
    double base = fma(exponent, k[3], entry.y);
    if (__builtin_expect(w.hi >= 0xffc00000, 0)) {  // u near 1: take u - 1 from the integer
      x = fma((double)~joined(w), -0x1p-64, -0x1p-65);
      base = 0;
    }
    double series = fma(fma(fma(fma(fma(k[0], x, k[1]), x, .5), x, k[2]), x, 1.), x, -2.);
    double squared = fma(series, x, base), inverse = rough_rsqrt(squared);
    double root = squared * inverse, error = fma(-root, inverse, 1.);
    return fma(root * error, fma(error, .375, .5), root);
  }

  template <class Words, int kCount>
  GPUGAUSS_INLINE void generate(Words& words, const Context& context, double (&z)[kCount]) const {
    const double* k = kBoxMullerSeries;
#pragma unroll
    for (int j = 0; j < kCount; j += 2) {
      double r = radius(words.next(), context.box_muller);
      Word w = words.next();
      double2 entry = context.box_muller[128 + (w.hi >> 24)];
      double rest = __hiloint2double(((w.hi >> 4) & 0xfffff) | 0x3ff00000,
                                     __funnelshift_r(w.lo, w.hi, 4));
      double x = (rest - 1.5) * k[8], xx = x * x;
      double s = r * fma(fma(xx, k[4], k[5]) * xx, x, x);
      double c = r * fma(fma(fma(xx, k[6], k[7]), xx, -.5), xx, 1.);
      z[j] = fma(entry.x, c, -entry.y * s);
      z[j + 1] = fma(entry.y, c, entry.x * s);
    }
  }
};

}  // namespace gpugauss
