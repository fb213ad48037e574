#pragma once

#include <cstddef>
#include <vector>

#include "cpu/panel/matrices.hpp"
#include "cpu/panel/scheme.hpp"
#include "cpu/runtime/machine.hpp"

namespace einloom::detail::cpu::panel {

/// Completes a scheme that has its kernels, recipe and threads, in each way that is worth pricing
/// and fits in the workspace limit. There may be none.
std::vector<Scheme> blockings(const Matrices& matrices, const Scheme& outline,
                              const Machine& machine, std::size_t workspace_limit);

}  // namespace einloom::detail::cpu::panel
