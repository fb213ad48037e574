#pragma once

// All that can be decided about an einsum from shapes alone: the order of the steps, the slices,
// and where each intermediate lies in the arena. It holds for operands of any strides, anywhere.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <einloom/dtype.hpp>
#include <einloom/path.hpp>

#include "einsum/network.hpp"

namespace einloom::detail {

/// A label cut into equal ranges. One slice takes one range of every sliced label.
struct SlicedLabel {
  LabelId label = 0;
  std::int64_t parts = 1;  ///< divides the label's extent

  bool operator==(const SlicedLabel&) const = default;
};

/// Tensors are numbered: first the operands, then the result of each step.
struct NetworkStep {
  int left = 0;
  int right = -1;  ///< -1 if the step only sums or copies `left`
  /// The result's labels, sorted, without those of extent 1.
  LabelIds labels;
  double elements = 1;  ///< of the result, in one slice
  double flops = 0;     ///< in one slice
  /// Whether every slice runs this step. The others come first, and run once.
  bool per_slice = false;
  /// Of the result in the arena. The last step writes to the output or the accumulator instead.
  std::size_t offset = 0;
};

/// Figures too large for their type are the largest that it holds.
struct NetworkPlan {
  Network network;
  /// Pairs, or {{0}} for one operand.
  Path path;
  /// From the slowest-varying to the fastest in the numbering of slices.
  std::vector<SlicedLabel> sliced;
  /// The promoted type of the operands and the output, which sizes the intermediates.
  DType dtype{};
  std::optional<std::size_t> memory_limit;

  /// In order of execution: the path's steps, and the sums over labels that one operand has alone.
  std::vector<NetworkStep> steps;
  std::int64_t num_slices = 1;
  double flops = 0;  ///< twice the multiply-adds, over all slices
  double log10_flops = 0;  ///< true even where `flops` is not
  std::size_t arena_bytes = 0;
  /// The arena, and the workspace that the steps' engines are allowed.
  std::size_t peak_bytes = 0;
  /// Where slices are summed, if the output's own type would lose too much on the way.
  std::optional<DType> accumulator;
  std::size_t accumulator_offset = 0;

  /// The labels of an operand as written, or of a step's result.
  const LabelIds& labels_of(int tensor) const;
};

/// The threads that a search may use. The default is the caller alone.
struct SearchThreads {
  int count = 1;
  /// Calls job(0) to job(jobs - 1), on any threads, and returns when all have.
  std::function<void(int jobs, const std::function<void(int)>& job)> run;
};

/// Finds or follows a path, and slices it to fit the memory limit.
/// Throws std::invalid_argument for an invalid path, naming the step, or a limit that cannot be met.
NetworkPlan plan_network(Network network, DType dtype, const PathOptions& options = {},
                         const SearchThreads& threads = {}, std::stop_token stop = {});

/// Makes the same plan again from the five fields of the same names, with no search. They are
/// checked, so they may come from another process.
NetworkPlan rebuild_plan(Network network, const Path& path, std::vector<SlicedLabel> sliced,
                         DType dtype, std::optional<std::size_t> memory_limit);

/// A step in the equation's own labels: "ij,jk->ik".
std::string step_equation(const NetworkPlan& plan, std::size_t step);

/// Totals, then a table of the steps. `engines` is empty or has a description for each step.
std::string to_string(const NetworkPlan& plan, std::span<const std::string> engines = {});

}  // namespace einloom::detail
