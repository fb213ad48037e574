#include "execution/wires.hpp"

#include <algorithm>
#include <numeric>

namespace einloom::detail {
namespace {

/// A gate on five qubits.
constexpr double largest_gate = 1024;

double elements_of(const Network& network, int operand) {
  double product = 1;
  for (const std::int64_t extent : network.shapes[operand]) product *= static_cast<double>(extent);
  return product;
}

double elements_of(const NetworkPlan& plan, int tensor) {
  const int step = tensor - plan.network.operands();
  return step >= 0 ? plan.steps[step].elements : elements_of(plan.network, tensor);
}

}  // namespace

Wires::Wires(const Network& network) : network_(network), parent_(network.extents.size()) {
  std::iota(parent_.begin(), parent_.end(), 0);
  for (int i = 0; i < network.operands(); ++i) {
    const LabelIds& labels = network.inputs[i];
    if (labels.size() % 2 != 0 || elements_of(network, i) > largest_gate) continue;
    for (std::size_t axis = 0, half = labels.size() / 2; axis < half; ++axis)
      parent_[wire_of(labels[axis])] = wire_of(labels[half + axis]);
  }
}

LabelId Wires::wire_of(LabelId label) const {
  while (parent_[label] != label) label = parent_[label] = parent_[parent_[label]];
  return label;
}

std::optional<Axes> Wires::follow(const Axes& axes, const LabelIds& labels) const {
  if (labels.size() != axes.size()) return std::nullopt;
  Axes followed = axes;
  LabelIds left = labels;
  std::vector<bool> is_matched(axes.size());
  const auto match = [&](auto key) {
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const LabelId old = axes[i].label;
      const auto found = std::ranges::find_if(left, [&](LabelId label) {
        return key(label) == key(old) && network_.extents[label] == network_.extents[old];
      });
      if (is_matched[i] || found == left.end()) continue;
      followed[i].label = *found;
      is_matched[i] = true;
      left.erase(found);
    }
  };
  match([](LabelId label) { return label; });
  match([&](LabelId label) { return wire_of(label); });
  match([](LabelId) { return 0; });
  return left.empty() ? std::optional(followed) : std::nullopt;
}

bool is_gate(const NetworkPlan& plan, const NetworkStep& step) {
  if (step.right < 0) return false;
  const auto [small, large] =
      std::minmax({elements_of(plan, step.left), elements_of(plan, step.right)});
  return small <= largest_gate && large == step.elements;
}

}  // namespace einloom::detail
