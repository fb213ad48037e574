#pragma once

// Plans contractions: Problems that multiply A by B, add along any fold, and add any C.

#include <vector>

#include "cpu/runtime/machine.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu::gett {

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target, const Machine& machine);

}  // namespace einloom::detail::cpu::gett
