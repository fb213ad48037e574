#pragma once

// Tensors whose axes have labels, and the Problem of one step between them.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "problem/problem.hpp"

namespace einloom::detail {

/// Numbered from 0.
using LabelId = std::int32_t;
using LabelIds = std::vector<LabelId>;

struct StridedLabel {
  LabelId label = 0;
  std::int64_t stride = 0;

  bool operator==(const StridedLabel&) const = default;
};

/// A tensor's labels, once each and without those of extent 1, from the innermost outwards.
using Axes = std::vector<StridedLabel>;

inline bool has_label(const Axes& axes, LabelId label) {
  return std::ranges::find(axes, label, &StridedLabel::label) != axes.end();
}

/// Zero for a label that the tensor lacks.
inline std::int64_t stride_along(const Axes& axes, LabelId label) {
  const auto axis = std::ranges::find(axes, label, &StridedLabel::label);
  return axis != axes.end() ? axis->stride : 0;
}

/// Here and below, `extents` are by label.
double volume_of(const Axes& axes, std::span<const std::int64_t> extents);
double volume_of(const LabelIds& labels, std::span<const std::int64_t> extents);

/// The same labels in the same order, with no gaps.
Axes dense(Axes axes, std::span<const std::int64_t> extents);

/// What a step needs to know of an operand. An absent one has no axes.
struct Factor {
  const Axes* axes = nullptr;
  DType dtype{};
  Op op = Op::identity;
};

/// Adds an operand's axes to a Problem whose modes so far have the given labels.
void add_axes(Problem& problem, LabelIds& labels, Role role, const Axes& axes,
              std::span<const std::int64_t> extents);

/// d = s * sum(a * b), or the same without b. With `merges`, c * d is added. `twins`, if there are
/// any, are by label too.
Problem make_problem(const Factor& a, const Factor& b, const Factor& d, DType compute, bool merges,
                     std::span<const std::int64_t> extents,
                     std::span<const std::int8_t> twins = {});

}  // namespace einloom::detail
