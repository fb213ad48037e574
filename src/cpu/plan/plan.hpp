#pragma once

// The CPU back end's entry point: see `Planner` in problem/backend.hpp.

#include "cpu/runtime/machine.hpp"
#include "problem/engine.hpp"
#include "problem/program.hpp"

namespace einloom::detail::cpu {

/// Plans for `this_machine()`.
Launches plan(const Problem& problem, const Target& target);

Launches plan(const Problem& problem, const Target& target, const Machine& machine);

/// One launch for a Problem that has been lowered, from the best for each of its steps.
LaunchPtr plan_program(const Program& program, const Target& target, const Machine& machine);

}  // namespace einloom::detail::cpu
