#pragma once

// A symmetric contraction of dense tensors as a Group: one term from each orbit of the sum,
// weighted, for one element from each orbit of the result, which is then written to the whole
// orbit.

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "problem/group.hpp"
#include "structure/symmetry.hpp"

namespace einloom::detail {

/// The blocks are parts of the operands, so all of `BlockData` but the base is known.
struct DistinctBlocks {
  GroupPtr group;
  /// By Role.
  std::array<std::vector<std::int64_t>, 4> offsets;
  std::array<std::vector<std::complex<double>>, 4> factors;

  /// Given each operand's element at index zero.
  std::array<BlockData, 4> locate(const void* a, const void* b, void* d) const;
};

/// `operands` is by Role, with types that a Group can have, and every label is in two of them.
/// Nothing if it would take more than `most_blocks`, or about as long to find out.
std::optional<DistinctBlocks> distinct_blocks(const SymmetryGroup& symmetry,
                                              const std::array<Factor, 4>& operands,
                                              std::span<const std::int64_t> extents,
                                              double most_blocks);

}  // namespace einloom::detail
