#pragma once

// Which operands of a Problem share memory.
//
// Two strided arrays meet if a linear equation in their indices has a solution within the extents.
// That is hard in general and immediate for the layouts that slicing produces, so the search has a
// budget, beyond which it answers that they may.

#include <cstdint>

#include "problem/problem.hpp"

namespace einloom::detail {

/// The bytes that an operand lies within, counted from its element at index zero.
struct Footprint {
  std::int64_t begin = 0;  ///< never positive
  std::int64_t end = 0;    ///< 0 for an empty or absent operand
};

Footprint footprint(const Problem& problem, Role role);

/// How far `x` is after `y`.
inline std::int64_t byte_distance(const void* x, const void* y) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(x) -
                                   reinterpret_cast<std::uintptr_t>(y));
}

/// The quick test, for an `x` that begins `distance` bytes after `y`.
inline bool are_apart(const Footprint& x, const Footprint& y, std::int64_t distance) {
  return distance >= y.end - x.begin || distance <= y.begin - x.end;
}

/// Whether `input`, whose element at index zero is `distance` bytes after D's, may share a byte
/// with D.
bool may_overlap_output(const Problem& problem, Role input, std::int64_t distance);

/// Whether `input`, given D's pointer, is D: the same type, and the same element at every index.
bool matches_output(const Problem& problem, Role input);

/// Whether two indices of D may name one element.
bool output_may_overlap_itself(const Problem& problem);

}  // namespace einloom::detail
