#pragma once

// The CPU's engines for groups. plan.cpp lists them.

#include "cpu/runtime/machine.hpp"
#include "problem/group.hpp"

namespace einloom::detail::cpu {

using GroupOffer = void(const GroupPtr& group, const Target& target, const Machine& machine,
                        GroupLaunches& offers);

/// Any group that has a B, if its buffers fit in the workspace limit.
GroupOffer offer_joined;

/// Any group that writes each sum once, as it is. It can do without a workspace. Outside tuning,
/// it gives up where the offers so far are too good to repay its planning.
GroupOffer offer_pairwise;

}  // namespace einloom::detail::cpu
