#pragma once

#include <array>
#include <cstdint>

#include "problem/problem.hpp"

namespace einloom::detail {

/// Per operand, how many elements to add to its pointer.
using Offsets = std::array<std::int64_t, 4>;

/// Rewrites a Problem that has no empty mode into the form that backend.hpp promises the planners.
/// Modes that run backwards are turned round, which moves where the operands begin.
///
/// In a contraction, a folded mode that only one factor has is multiplied out: the other
/// is given it with a stride of zero. `lower` sums such modes first.
[[nodiscard]] Offsets canonicalize(Problem& problem);

/// Whether a Problem keeps every promise that backend.hpp makes to the planners, which assert it.
bool is_canonical(const Problem& problem);

/// Makes a mode run the other way, and adds to `offsets` how far each operand's origin moves.
void reverse(Mode& mode, Offsets& offsets);

}  // namespace einloom::detail
