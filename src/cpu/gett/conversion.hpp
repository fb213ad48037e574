#pragma once

// The first stop of an operand's route: between a box of a tensor and its dense copy.

#include "cpu/gett/box_tables.hpp"
#include "cpu/gett/scheme.hpp"

namespace einloom::detail::cpu::gett {

/// Applies the operand's unary operator on the way.
void convert_in(const Scheme& scheme, Side side, const Conversion& box, const char* tensor,
                char* dense);

void convert_out(const Scheme& scheme, const Conversion& box, const char* dense, char* tensor);

}  // namespace einloom::detail::cpu::gett
