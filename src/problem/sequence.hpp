#pragma once

#include <vector>

#include "problem/backend.hpp"
#include "problem/program.hpp"

namespace einloom::detail {

/// A Launch of the Problem that `program` was lowered from, given a launch for each of its steps.
/// Its workspace holds the program's scratch memory, then that of the most demanding step.
LaunchPtr sequence(const Program& program, std::vector<LaunchPtr> launches);

}  // namespace einloom::detail
