#pragma once

// Which steps of a network are fused.
//
// A *run* is a step, its root, and some of the steps beneath it, which the back end takes as one
// `Chain`. From the last step down, each grows a run for as long as its steps carry some labels.
// Of the runs on the way, the one that the cost model likes best is kept, if any beats its steps.
//
// A circuit that is too long for one run takes several passes over its state. They all work in
// place, in the output, whose layout the intermediates between them are given.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "einsum/network_plan.hpp"
#include "execution/twin_operands.hpp"
#include "problem/chain.hpp"

namespace einloom::detail {

inline constexpr std::size_t most_fused_steps = 63;

struct FusedRun {
  std::vector<int> steps;   ///< in order, so the root is last
  std::vector<int> inputs;  ///< the plan's number for each of the chain's
  ChainLaunches launches;   ///< one for each shape of slice
  /// If the root is the last step, the same for each of the problem's `twins`.
  std::vector<ChainLaunches> symmetric;
};

struct FusionProblem {
  const NetworkPlan& plan;
  /// The operands, and then where each step writes.
  std::vector<Chain::Tensor> tensors;
  /// The labels' extents in each shape of slice.
  std::span<const std::vector<std::int64_t>> shapes;
  /// Of a step by itself, in one slice; 0 for one that has to stay by itself.
  std::function<double(int step)> seconds_of;
  std::span<const TwinOperands> twins;
  bool may_work_in_output = false;
  std::size_t output_bytes = 0;
  Precision precision = Precision::standard;
  Target target;
};

struct Fusion {
  std::vector<FusedRun> runs;
  /// The problem's, with the layouts that the runs were planned for.
  std::vector<Chain::Tensor> tensors;
  /// By step, whether its result lies in the output until a later run overwrites it.
  std::vector<bool> is_in_output;
  /// By step, where the intermediates that are left lie in the arena.
  std::vector<std::size_t> offsets;
  std::size_t arena_bytes = 0;

  bool works_in_output() const { return std::ranges::count(is_in_output, true) > 0; }
};

/// A quick test, which spares small einsums all the rest.
bool may_gain_by_fusion(const NetworkPlan& plan);

/// An intermediate that outgrows the device, and dwarfs the operands that it is made of, comes of a
/// careless path. Fused, that would run for days, so it is better refused for its memory.
bool is_runaway(const NetworkPlan& plan, std::span<const EinsumOperand> inputs,
                std::size_t capacity);

Fusion fuse(FusionProblem problem, ChainPlanner& plan_chain);

}  // namespace einloom::detail
