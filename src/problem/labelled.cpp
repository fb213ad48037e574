#include "problem/labelled.hpp"

#include <utility>

#include "core/checked.hpp"

namespace einloom::detail {

double volume_of(const Axes& axes, std::span<const std::int64_t> extents) {
  double product = 1;
  for (const StridedLabel& axis : axes) product *= static_cast<double>(extents[axis.label]);
  return product;
}

double volume_of(const LabelIds& labels, std::span<const std::int64_t> extents) {
  double product = 1;
  for (const LabelId label : labels) product *= static_cast<double>(extents[label]);
  return product;
}

Axes dense(Axes axes, std::span<const std::int64_t> extents) {
  std::int64_t size = 1;
  for (auto& [label, stride] : axes)
    stride = std::exchange(size, saturating_mul(size, extents[label]));
  return axes;
}

void add_axes(Problem& problem, LabelIds& labels, Role role, const Axes& axes,
              std::span<const std::int64_t> extents) {
  for (const auto [label, stride] : axes) {
    const auto index = std::ranges::find(labels, label) - labels.begin();
    if (index == std::ssize(labels)) {
      labels.push_back(label);
      problem.modes.push_back({.extent = extents[label]});
    }
    problem.modes[index].stride[role] = stride;
    problem.modes[index].roles |= bit(role);
  }
}

Problem make_problem(const Factor& a, const Factor& b, const Factor& d, DType compute, bool merges,
                     std::span<const std::int64_t> extents, std::span<const std::int8_t> twins) {
  Problem problem{.dtype = {a.dtype, b.axes != nullptr ? b.dtype : d.dtype, d.dtype, d.dtype},
                  .compute = compute,
                  .unary = {a.op, b.op, Op::identity}};
  const std::size_t most_modes = a.axes->size() + (b.axes != nullptr ? b.axes->size() : 0);
  LabelIds labels;
  labels.reserve(most_modes);
  problem.modes.reserve(most_modes);
  add_axes(problem, labels, D, *d.axes, extents);
  add_axes(problem, labels, A, *a.axes, extents);
  if (b.axes != nullptr) {
    add_axes(problem, labels, B, *b.axes, extents);
    problem.combine = BinaryOp::mul;
  }
  if (merges) {
    add_axes(problem, labels, C, *d.axes, extents);
    problem.merge = BinaryOp::add;
  }
  for (std::size_t i = 0; i < labels.size() && !twins.empty(); ++i)
    problem.modes[i].twin = twins[labels[i]];
  std::erase_if(problem.modes, [](const Mode& mode) { return mode.extent == 1; });
  if (std::ranges::any_of(problem.modes, [](const Mode& mode) { return !mode.in(D); })) {
    problem.fold = BinaryOp::add;
  }
  return problem;
}

}  // namespace einloom::detail
