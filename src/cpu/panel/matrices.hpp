#pragma once

// A contraction as a batch of matrix products: out[m, n] = left[m, k] right[k, n]. Vectors run
// along m.

#include <array>
#include <cstdint>
#include <optional>

#include "cpu/panel/flat_index.hpp"
#include "problem/problem.hpp"

namespace einloom::detail::cpu::panel {

struct Matrices {
  std::array<Role, 2> inputs;  ///< left and right
  FlatIndex m, n, k, batch;
  /// If there is one, each value of m is the twin of the same value of n.
  Symmetry symmetry = Symmetry::none;
  std::array<std::int64_t, 4> element_bytes{};  ///< by Role, as are the next two
  std::array<std::int64_t, 4> origin{};         ///< the offset of value 0, in elements
  std::array<bool, 2> conjugate{};

  /// Left's m, or right's n.
  const FlatIndex& lanes(int side) const { return side == 0 ? m : n; }
  /// Of all of A, B or D.
  double bytes(Role role) const;
};

/// For a canonical contraction, with this operand as left, and micro-tiles of so many rows. Nothing
/// if it has a symmetry that does not exchange m and n.
std::optional<Matrices> as_matrices(const Problem& problem, Role left, std::int64_t tile_rows);

}  // namespace einloom::detail::cpu::panel
