#pragma once

// Runs a Scheme.

#include <cstddef>

#include "cpu/gett/scheme.hpp"
#include "problem/backend.hpp"

namespace einloom::detail::cpu::gett {

LaunchPtr make_launch(Scheme scheme);

}  // namespace einloom::detail::cpu::gett
