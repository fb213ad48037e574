#pragma once

#include "cpu/runtime/machine.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu {

/// Adds launches for a Problem with a fold and no B. They can do without a workspace.
void plan_reduce(const Problem& problem, const Target& target, const Machine& machine,
                 std::vector<LaunchPtr>& launches);

}  // namespace einloom::detail::cpu
