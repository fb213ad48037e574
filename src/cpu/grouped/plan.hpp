#pragma once

// The CPU back end's entry point for groups: see `GroupPlanner` in problem/group.hpp.

#include "cpu/runtime/machine.hpp"
#include "problem/group.hpp"

namespace einloom::detail::cpu {

/// Plans for `this_machine()`.
GroupLaunches plan_group(const GroupPtr& group, const Target& target);

GroupLaunches plan_group(const GroupPtr& group, const Target& target, const Machine& machine);

}  // namespace einloom::detail::cpu
