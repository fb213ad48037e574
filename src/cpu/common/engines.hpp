#pragma once

// The CPU's engines, as problem/engine.hpp defines one. plan/plan.cpp lists them.

#include "cpu/runtime/machine.hpp"
#include "problem/engine.hpp"

namespace einloom::detail::cpu {

using Offer = void(const Problem& problem, const Target& target, const Machine& machine,
                   Launches& offers);

/// Any element-wise Problem. It needs no workspace, and takes any arguments.
bool map_takes(const Problem& problem);
Offer offer_map;

/// A permuted copy, if the layouts suit it. It falls back on the first offer, which is `map`'s.
bool transpose_takes(const Problem& problem);
Offer offer_transpose;

/// Any reduction. It can do without a workspace.
bool reduce_takes(const Problem& problem);
Offer offer_reduce;

/// Any contraction; and an outer product, for which it falls back as `transpose` does.
bool gett_takes(const Problem& problem);
Offer offer_gett;

/// A contraction of one floating type, or of bf16, if it is large enough to repay packing both
/// inputs, and its buffers fit in the workspace limit.
bool panel_takes(const Problem& problem);
Offer offer_panel;

/// Any Problem that has a symmetry.
bool mirror_takes(const Problem& problem);
Offer offer_mirror;

/// A contraction whose output runs across the grain of its larger input, if a part worth having
/// fits in the workspace limit. Outside tuning, it gives up where the offers so far are too good.
bool ttgt_takes(const Problem& problem);
Offer offer_ttgt;

}  // namespace einloom::detail::cpu
