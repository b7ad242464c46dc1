// A method turns each group of kWords words into kSamples samples:
//
//   template <class Words, int kCount>
//   void generate(Words&, const Context&, Sample (&)[kCount]) const;
//
// Words is any type whose next() returns a Word, such as an Lcg. kCount is a whole number of
// groups, and a sample's bits do not depend on it.
#pragma once
#include "lcg.cuh"

namespace gpugauss {

struct Context {
  const double2* box_muller;  // Tables::box_muller, or a copy of it in shared memory
  bool spare;                 // For a method with kWholeEvents: the draw starts within a pair.
};

template <class SampleType, int kGroupWords, int kGroupSamples>
struct MethodTraits {
  using Sample = SampleType;
  static constexpr int kWords = kGroupWords, kSamples = kGroupSamples;
  static constexpr int kTableEntries = 0;       // how much of Context::box_muller it reads
  static constexpr bool kWholeEvents = false;  // If true, a draw always starts at a group's start.
};

}  // namespace gpugauss
