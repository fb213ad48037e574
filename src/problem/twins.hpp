#pragma once

// Products that are their own transposes, as when a tensor is multiplied by itself.
//
// Two of D's modes are *twins* if they have the same number in `Mode::twin`. A Problem that has a
// `Symmetry` promises that exchanging all twins at once leaves its product as it is, or conjugates
// it. A planner then has to make that exact, and may compute only half.

#include <array>
#include <cstdint>
#include <optional>

#include "problem/problem.hpp"

namespace einloom::detail {

/// What the product of a tensor with itself has, under these operators, in this arithmetic. Exact
/// arithmetic needs no help, so integers have none.
Symmetry symmetry_of(Op first, Op second, DType compute);

/// The Problem as it is when A and B start at one address, if that makes its product symmetric.
std::optional<Problem> with_one_factor_twice(const Problem& problem);

/// The canonical form of a canonical Problem that forgets its symmetry.
Problem without_symmetry(Problem problem);

/// Canonical form may reverse a mode and not its twin, and then negates its number. This turns it
/// back, and moves each operand's origin, in elements, to match.
void align_with_twin(Mode& mode, std::array<std::int64_t, 4>& origin);

}  // namespace einloom::detail
