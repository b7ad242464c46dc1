// A transform whose elements are vectors ("events") needs all of an element's samples at once.
// Events combines it with its method, so that the fill loop sees a method whose samples are the
// final values. A group is the smallest number of events that consumes and produces whole pairs.
#pragma once
#include "method.cuh"

namespace gpugauss {

template <class Method, class Transform,
          int kEvents = (Transform::kValues | Transform::kSamples) % 2 + 1>
struct Events : MethodTraits<typename Method::Sample,
                             kEvents * Transform::kSamples / Method::kSamples * Method::kWords,
                             kEvents * Transform::kValues> {
  using Real = typename Method::Sample;
  static constexpr int kTableEntries = Method::kTableEntries;
  static constexpr bool kWholeEvents = true;
  Transform transform;

  template <class Words, int N>
  GPUGAUSS_INLINE void generate(Words& words, const Context& context, Real (&x)[N]) const {
    constexpr int kIn = Transform::kSamples, kOut = Transform::kValues, kUsed = N / kOut * kIn;
    Real z[kUsed];
    Method{}.generate(words, context, z);
    if (context.spare) {
      Words ahead = words;
      Real following[2];
      Method{}.generate(ahead, context, following);
#pragma unroll
      for (int j = 0; j < kUsed - 1; ++j) z[j] = z[j + 1];
      z[kUsed - 1] = following[0];
    }
    // Going through one coordinate of all events before the next needs fewer registers.
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const int event = j % (N / kOut), coordinate = j / (N / kOut);
      x[event * kOut + coordinate] = transform(z + event * kIn, coordinate);
    }
  }
};

}  // namespace gpugauss
