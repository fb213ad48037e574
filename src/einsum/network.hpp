#pragma once

// An equation joined with its operands' shapes: a hypergraph with tensors for vertices and labels
// for edges. It knows nothing of element types, strides or devices.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <einloom/shape.hpp>

#include "einsum/equation.hpp"
#include "problem/labelled.hpp"

namespace einloom::detail {

/// Labels are numbered in order of first appearance. Each dimension under "..." is a label too.
struct Network {
  std::vector<Shape> shapes;
  /// One label for each axis. A label may repeat, and an axis of extent 1 is broadcast.
  std::vector<LabelIds> inputs;
  LabelIds output;
  /// By label.
  std::vector<std::int64_t> extents;
  /// By label: what the equation calls it, or -1 - k for the k-th dimension under "...".
  std::vector<std::int64_t> symbols;
  bool is_text = false;
  /// Whether some extent is 0, so that there is nothing to multiply.
  bool is_empty = false;

  int operands() const { return static_cast<int>(inputs.size()); }
  /// The labels along which an operand really varies: sorted, once each, none of extent 1.
  LabelIds varying_labels(int operand) const;
  Shape output_shape() const;

  /// For people: "j", "17", or "...0" for the first dimension under an ellipsis.
  std::string name(LabelId label) const;
  /// For people: "ijk", or "0 17 3".
  std::string names(std::span<const LabelId> labels) const;
};

/// Expands ellipses, finds the implicit output and checks ranks and extents by NumPy's rules.
/// Throws `InvalidArgument`, naming operands, labels and extents.
Network make_network(const Equation& equation, std::vector<Shape> shapes);

}  // namespace einloom::detail
