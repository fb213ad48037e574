#pragma once

// A step of an einsum whose operands have declared symmetries.

#include <array>
#include <cstdint>
#include <span>

#include "ops/plan.hpp"
#include "structure/symmetry.hpp"

namespace einloom::detail {

/// A launch for the Problem of `dense` that uses the symmetry, or null if that would gain nothing.
/// `operands`, by Role, and `extents` are what the Problem was made from. Any C must be D.
LaunchPtr plan_symmetric(const SymmetryGroup& symmetry, const std::array<Factor, 4>& operands,
                         std::span<const std::int64_t> extents, const PlanPtr& dense);

}  // namespace einloom::detail
