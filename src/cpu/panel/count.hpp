#pragma once

#include "cpu/common/cost.hpp"
#include "cpu/panel/matrices.hpp"
#include "cpu/panel/scheme.hpp"

namespace einloom::detail::cpu::panel {

/// The events of a scheme, with the time that its threads are idle.
Work work_of(const Matrices& matrices, const Scheme& scheme, const Machine& machine);

}  // namespace einloom::detail::cpu::panel
