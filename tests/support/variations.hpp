#pragma once

// The guarantees of docs/guarantees.md that are properties of a case. Each turns a plain case, of a
// shape that suits some engine, into ones that put the guarantee to the test on that engine.

#include <vector>

#include "support/case.hpp"

namespace einloom::test {

struct Variation {
  const char* name;
  /// Of a `dense_case` of f32. Empty if the guarantee says nothing about its family.
  std::vector<Case> (*cases)(const Case& plain);
};

std::vector<Variation> variations();

/// A sliding window of each type, under a kernel of each type that can take it.
std::vector<Case> windows_of_every_conversion();

/// The case with every operand of this type.
Case with_dtype(Case problem, DType dtype);

}  // namespace einloom::test
