#pragma once

// Where the elements of every tensor in a plan lie.

#include <cstdint>
#include <span>
#include <vector>

#include <einloom/layout.hpp>

#include "einsum/network_plan.hpp"

namespace einloom::detail {

/// A repeated label adds its strides.
Axes axes_of(const LabelIds& labels, const Layout& layout);

/// The extent of each label in a slice of full width.
std::vector<std::int64_t> slice_extents(const NetworkPlan& plan);

/// Given the axes of the operands, appends dense ones for the result of each step. `output` is the
/// output's, which the later intermediates then come to resemble, or is empty if that is free.
void choose_layouts(const NetworkPlan& plan, const Axes& output, std::vector<Axes>& tensors);

/// The dense layout of the output that suits the last step best, given the operands' layouts.
Layout best_output_layout(const NetworkPlan& plan, std::span<const Layout> inputs);

}  // namespace einloom::detail
