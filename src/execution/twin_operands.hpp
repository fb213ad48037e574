#pragma once

// Two operands of an einsum that make its result symmetric if they are one tensor, as the first
// and last of `ki,k,kj->ij` do. With no third operand, an unfused step's own `Plan` sees that.

#include <cstdint>
#include <span>
#include <vector>

#include <einloom/einsum.hpp>

#include "einsum/layouts.hpp"
#include "problem/problem.hpp"

namespace einloom::detail {

struct TwinOperands {
  int first = 0, second = 0;
  Symmetry symmetry = Symmetry::none;
  std::vector<std::int8_t> twins;  ///< `Mode::twin`, by label
};

/// `axes` begin with those of the inputs. A pair is left out if slices would cut its twins.
std::vector<TwinOperands> find_twin_operands(const NetworkPlan& plan,
                                             std::span<const EinsumOperand> inputs,
                                             std::span<const Axes> axes);

}  // namespace einloom::detail
