#pragma once

// This table's kernels for groups. See `grouped::Kernels`.

#include "cpu/kernels/grouped.hpp"
#include "cpu/kernels/vec.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE::grouped {

using namespace cpu::grouped;

EINLOOM_HOT bool is_zero(const Factor& factor) { return factor.real == 0 && factor.imag == 0; }

/// An element is so many `Words` of type T: two for a complex one.
template <class T, int Words, bool ToBlock>
void move_block(const Move& move);

const char** list_lines(const Move& move, const char** end, const char** limit);

extern const GroupedKernels kernels;

}  // namespace einloom::detail::cpu::EINLOOM_TABLE::grouped
