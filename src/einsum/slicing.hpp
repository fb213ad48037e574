#pragma once

#include <string>

#include <einloom/errors.hpp>

#include "einsum/cuts.hpp"
#include "einsum/graph.hpp"
#include "einsum/monitor.hpp"
#include "einsum/network_plan.hpp"

namespace einloom::detail {

class LimitNotMet : public InvalidArgument {
 public:
  LimitNotMet(const std::string& message, bool hopeless)
      : InvalidArgument(message), is_hopeless(hopeless) {}

  /// Whether it was missed by so much that no other tree is worth looking for.
  bool is_hopeless;
};

/// Slices labels of a scheduled plan until it is within its memory limit, and schedules it again.
/// Throws `LimitNotMet`.
void slice_to_fit(NetworkPlan& plan, const Graph& graph, const SlicedTree& found, Monitor& monitor);

/// Over all slices of a scheduled plan, with the steps that they share counted once.
Cost cost_of(const Graph& graph, const NetworkPlan& plan);

/// Throws `InvalidArgument` unless `slice_to_fit` could have chosen the plan's sliced labels.
void check_sliced_labels(const NetworkPlan& plan);

}  // namespace einloom::detail
