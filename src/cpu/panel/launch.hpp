#pragma once

#include <cstddef>

#include "cpu/panel/matrices.hpp"
#include "cpu/panel/scheme.hpp"
#include "cpu/runtime/machine.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu::panel {

std::size_t workspace_of(const Scheme& scheme);

LaunchPtr make_launch(const Problem& problem, Matrices matrices, const Scheme& scheme,
                      const Machine& machine);

/// Null for a launch of another engine.
const Scheme* scheme_of(const Launch& launch);

}  // namespace einloom::detail::cpu::panel
