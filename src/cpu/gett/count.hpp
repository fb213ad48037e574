#pragma once

// What a scheme asks of the processor, for the cost model.

#include "cpu/common/cost.hpp"
#include "cpu/gett/scheme.hpp"

namespace einloom::detail::cpu::gett {

/// Of a scheme that has its cache blocks.
Work work_of(const Scheme& scheme, const Machine& machine);

/// Adds what each thread of `work` loses in starting, which `least_work_of` cannot know.
void count_starts(const Scheme& scheme, Work& work);

/// Of one that has none yet. Blocks can only add to this, since it packs everything once.
Work least_work_of(const Scheme& scheme, const Machine& machine);

/// False if reading this input in place costs nothing extra.
bool may_gain_from_packing(const Scheme& scheme, Side side, const Machine& machine);

}  // namespace einloom::detail::cpu::gett
