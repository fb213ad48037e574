#pragma once

// The CPU back end's entry point: see `Planner` in problem/backend.hpp.

#include <vector>

#include "cpu/runtime/machine.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu {

/// Plans for `this_machine()`.
std::vector<LaunchPtr> plan(const Problem& problem, const Target& target);

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target, const Machine& machine);

}  // namespace einloom::detail::cpu
