#pragma once

#include "cpu/runtime/machine.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu {

/// Adds launches for a Problem without a fold. They need no workspace.
void plan_map(const Problem& problem, const Target& target, const Machine& machine,
              std::vector<LaunchPtr>& launches);

}  // namespace einloom::detail::cpu
