#pragma once

// Orders of modes, and what an order does to the accesses of one operand.

#include <array>
#include <cstdint>
#include <vector>

#include "problem/problem.hpp"

namespace einloom::detail::cuda {

/// Innermost first.
using Modes = std::vector<Mode>;

/// Memory moves in pieces of this size, and a warp pays for each one that it touches.
inline constexpr int sector_bytes = 32;

/// Saturates.
std::int64_t size_of(const Modes& modes);
using einloom::size_of;

Modes kept_modes(const Problem& problem);
Modes folded_modes(const Problem& problem);

/// A contraction's modes by their Dimension. By Role, `own` has those of M and of N.
struct Dimensions {
  explicit Dimensions(const Problem& problem);

  std::array<Modes, 2> own;
  Modes batch;
  Modes depth;
};

/// Whether an input has no operator but `conj`.
inline bool is_plain(const Problem& problem, Role input) {
  return problem.unary[input] == Op::identity || problem.unary[input] == Op::conj;
}

/// Whether an operand has a smaller stride along the first mode, and is not broadcast along it.
bool is_denser(const Mode& first, const Mode& second, Role role);

/// By the size of their stride in `role`, with those along which it is broadcast last.
Modes in_order_of(Role role, Modes modes);

/// The mode along which an operand is densest. It has extent 1 if the operand is all one element.
Mode innermost(const Modes& modes, Role role);

/// Cuts the first mode after about `wanted` indices, if its extent allows, and moves the rest of it
/// behind the second. A run of indices then covers some of each.
Modes share_first_two(Modes modes, std::int64_t wanted);

/// Modes shared out between the two sides of a 2-D tile.
struct TileModes {
  Modes across;
  Modes down;
};

/// Whichever group is smaller so far takes the innermost mode that is left: `across` by D's order,
/// and `down` by the input's. Both orders' first few modes so end up inside one tile.
TileModes tile_modes(const Modes& modes, Role input);

/// The modes that the first `count` indices run through, with the extents that they reach.
Modes first_indices(const Modes& modes, std::int64_t count);
Modes joined(Modes first, const Modes& second);

/// The length of the contiguous runs that a set of modes covers.
double run_bytes(const Problem& problem, const Modes& modes, Role role);

/// How many bytes of memory a set of modes costs for each byte that it uses, going by the length of
/// its contiguous runs. It is 1 for long runs.
double waste(const Problem& problem, const Modes& modes, Role role);

/// How many sectors a warp touches when its threads take consecutive indices.
int sectors_per_warp(const Problem& problem, const Modes& modes, Role role);

/// Whether an operand is made of contiguous, aligned packs along the first of `modes`, given an
/// aligned pointer.
bool has_packs(const Problem& problem, const Modes& modes, Role role, int length);

/// What an operand holds, counting each broadcast element once.
double footprint_bytes(const Problem& problem, const Modes& modes, Role role);
inline double footprint_bytes(const Problem& problem, Role role) {
  return footprint_bytes(problem, problem.modes, role);
}

}  // namespace einloom::detail::cuda
