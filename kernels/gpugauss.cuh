// Drawing inside your own kernel. Pass `rng.streams()` as a gpugauss::Streams argument:
//
//   extern "C" __global__ void simulate(gpugauss::Streams streams, float* out) {
//     auto rng = streams[blockIdx.x * blockDim.x + threadIdx.x];
//     float z = rng.normal();
//   }
//
// Stream i gives the same values as the same calls on `streams.generator(i)` in Python.
//
// Simulations often define macros such as N and Real. So these headers use no short name in
// capitals, and no Real.
#pragma once
#include "box_muller.cuh"
#include "clt.cuh"
#include "inverse_cdf.cuh"
#include "origins.cuh"
#include "uniform.cuh"

namespace gpugauss {

// One thread's stream, held in registers. RealType is float or double.
class Rng {
 public:
  GPUGAUSS_INLINE Rng(Lcg lcg, const double2* table) : lcg_(lcg), context_{table, false} {}

  // A copy would repeat the original's values. Pass a stream by reference: `gpugauss::Rng& rng`.
  Rng(const Rng&) = delete;
  Rng& operator=(const Rng&) = delete;
  Rng(Rng&&) = default;
  Rng& operator=(Rng&&) = default;

  // Returns a stream that gives the same values as this one from here on.
  GPUGAUSS_INLINE Rng clone() const {
    Rng twin(lcg_, context_.box_muller);
    twin.spare_kind_ = spare_kind_;
    twin.spare_float_ = spare_float_;
    twin.spare_double_ = spare_double_;
    return twin;
  }

  template <class RealType = float>
  GPUGAUSS_INLINE RealType normal() { return one(BoxMuller<RealType>{}); }

  // The same as kCount calls of normal(), and faster.
  template <class RealType, int kCount>
  GPUGAUSS_INLINE void normal(RealType (&z)[kCount]) { many(BoxMuller<RealType>{}, z); }

  // In [0, 1).
  template <class RealType = float>
  GPUGAUSS_INLINE RealType uniform() { return one(Uniform<RealType>{}); }

  template <class RealType, int kCount>
  GPUGAUSS_INLINE void uniform(RealType (&u)[kCount]) { many(Uniform<RealType>{}, u); }

  template <class RealType = float>
  GPUGAUSS_INLINE RealType normal_inverse_cdf() { return one(InverseCdf<RealType>{}); }

  // `terms` runs from 1 to 65,536.
  template <class RealType = float>
  GPUGAUSS_INLINE RealType normal_clt(u32 terms = 12) {
    spare_kind_ = 0;
    return clt_sample<RealType>(lcg_, terms);
  }

  GPUGAUSS_INLINE u64 raw() { return one(Raw{}); }

 private:
  // The methods that make samples in pairs, and so can leave a spare. The numbers are those of
  // SPARE_NUMBERS in _sequence/methods.py.
  static GPUGAUSS_INLINE int kind(Uniform<float>) { return 1; }
  static GPUGAUSS_INLINE int kind(BoxMuller<float>) { return 2; }
  static GPUGAUSS_INLINE int kind(BoxMuller<double>) { return 3; }
  GPUGAUSS_INLINE float& spare(float) { return spare_float_; }
  GPUGAUSS_INLINE double& spare(double) { return spare_double_; }

  template <class Method>
  GPUGAUSS_INLINE typename Method::Sample one(Method method) {
    typename Method::Sample group[Method::kSamples] = {};
    if constexpr (Method::kSamples == 2) {
      if (spare_kind_ == kind(method)) {
        spare_kind_ = 0;
        return spare(group[0]);
      }
    }
    method.generate(lcg_, context_, group);
    spare_kind_ = 0;
    if constexpr (Method::kSamples == 2) {
      spare_kind_ = kind(method);
      spare(group[1]) = group[1];
    }
    return group[0];
  }

  template <class Method, class RealType, int kCount>
  GPUGAUSS_INLINE void many(Method method, RealType (&values)[kCount]) {
    constexpr int kWhole = kCount - kCount % Method::kSamples;
    if constexpr (kWhole > 0) {
      RealType fresh[kWhole];
      method.generate(lcg_, context_, fresh);
#pragma unroll
      for (int j = 0; j < kWhole; ++j) values[j] = fresh[j];
      if constexpr (Method::kSamples == 2) {
        if (spare_kind_ == kind(method)) {
          values[0] = spare(fresh[0]);
#pragma unroll
          for (int j = 1; j < kWhole; ++j) values[j] = fresh[j - 1];
          spare(fresh[0]) = fresh[kWhole - 1];
        } else {
          spare_kind_ = 0;
        }
      } else {
        spare_kind_ = 0;
      }
    }
    if constexpr (kWhole < kCount) values[kCount - 1] = one(method);
  }

  Lcg lcg_;
  Context context_;
  int spare_kind_ = 0;
  float spare_float_ = 0;
  double spare_double_ = 0;
};

struct Streams {
  PcgState pcg;
  const PcgState* stored;  // If not null (a capturable generator), it replaces `pcg`.
  Tables tables;       // `jumps` is in units of NumPy's `jumped()`

  // Streams cannot be made from a seed here: they point to tables that `rng.streams()` uploads.
  Streams() = default;
  explicit Streams(u64) = delete;

  // Returns stream `index`, at its start. Any 64-bit index is valid.
  GPUGAUSS_INLINE Rng operator[](u64 index) const {
    PcgState start = pcg;
    if (stored) start = *stored;
    Lcg lcg{start.state, start.increment, tables.multiplier};
    lcg.jump(jump_sum(tables.jumps, index, 1));
    return {lcg, tables.box_muller};
  }

  // For cupy.ElementwiseKernel, which takes the argument as `raw uint64 streams`.
  template <class Array>
  static GPUGAUSS_INLINE const Streams& from(const Array& words) {
    return *(const Streams*)&words[0];
  }
};

}  // namespace gpugauss
