#pragma once

// Gates, and the wires that pass through them.
//
// A *gate* is a step that exchanges some labels of a large tensor for others of the same extents,
// by a small one. If each new label takes the memory of an old one, the step can work in place.
// Which takes whose is free, but a whole circuit ends in the layout that it began with only if
// every label stays on its qubit's *wire*.

#include <optional>
#include <vector>

#include "einsum/network_plan.hpp"

namespace einloom::detail {

class Wires {
 public:
  /// The usual convention is assumed: an operand is a matrix whose rows are the first half of its
  /// axes, so axis i is on the same wire as axis i of the second half. A wrong guess costs a copy.
  explicit Wires(const Network& network);

  /// Axes for `labels` that cover the memory of `axes`, if their extents allow it.
  std::optional<Axes> follow(const Axes& axes, const LabelIds& labels) const;

 private:
  LabelId wire_of(LabelId label) const;

  const Network& network_;
  mutable LabelIds parent_;  // a forest of labels, with a tree for each wire
};

/// Whether one input of a step is far smaller than the other, which is as large as the result.
bool is_gate(const NetworkPlan& plan, const NetworkStep& step);

}  // namespace einloom::detail
