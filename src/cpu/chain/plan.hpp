#pragma once

#include "cpu/runtime/machine.hpp"
#include "problem/chain.hpp"

namespace einloom::detail::cpu {

/// For this machine.
ChainPlanner plan_chain;

ChainLaunches plan_chain(const Chain& chain, const Target& target, double seconds_to_beat,
                         const Machine& machine);

}  // namespace einloom::detail::cpu
