#pragma once

// All that can be decided about an einsum from shapes alone: the order of the steps, the slices,
// and where each intermediate lies in the arena. It holds for operands of any strides, on any
// device, though it is searched for with the rates of one kind.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <einloom/device.hpp>
#include <einloom/dtype.hpp>
#include <einloom/path.hpp>

#include "einsum/network.hpp"
#include "einsum/search.hpp"

namespace einloom::detail {

/// A label cut into ranges of one width, of which the last may fall short. One slice takes one
/// range of every sliced label.
struct SlicedLabel {
  LabelId label = 0;
  std::int64_t parts = 1;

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
  /// Of the result in the arena. The last step has no place there.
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
  /// The type of output that `peak_bytes` allows for. A coarser one needs more partial sums.
  DType output_dtype{};
  std::optional<std::size_t> memory_limit;

  /// In order of execution: the path's steps, and the sums over labels that one operand has alone.
  std::vector<NetworkStep> steps;
  std::int64_t num_slices = 1;
  double flops = 0;        ///< twice the multiply-adds, over all slices
  double log10_flops = 0;  ///< true even where `flops` is not
  /// For the intermediates.
  std::size_t arena_bytes = 0;
  /// The arena and the partial sums of slices. The engines' workspace comes on top: it depends on
  /// strides and device, and takes no more than the limit leaves.
  std::size_t peak_bytes = 0;

  /// What `peak_bytes` should stay within. A plan that has to be sliced anyway leaves a little of
  /// its limit to the engines.
  std::size_t target_bytes() const;
  /// The labels of an operand as written, or of a step's result.
  const LabelIds& labels_of(int tensor) const;
  /// How much of a sliced label one slice takes.
  std::int64_t width(const SlicedLabel& label) const;
  /// How many slices add into each element of the output. Their numbers are consecutive.
  std::int64_t slices_per_sum() const;
  /// How many buffers the sum of slices passes through on its way to an output of this type.
  int partial_sums(DType output) const;
  /// What the result of a step takes up in the arena, or as a partial sum.
  std::size_t bytes_of(const NetworkStep& step) const;
};

/// A partial sum is passed on when it has this many terms, so that rounding errors grow with the
/// logarithm of the number of slices. A lower figure takes more buffers.
inline constexpr std::int64_t terms_per_partial_sum = 256;

/// Every combination of full and short ranges needs engines of its own, so few labels may have a
/// short one.
inline constexpr int max_uneven_labels = 3;

/// Finds or follows a path, and slices it to fit the memory limit, for an output of `dtype` unless
/// another type is given. Of the device, only its back end's `Rates` count, so none has to exist.
/// Throws `InvalidArgument` for an invalid path, naming the step, or a limit that cannot be met.
NetworkPlan plan_network(Network network, DType dtype, const PathOptions& options = {},
                         const SearchThreads& threads = {}, std::stop_token stop = {},
                         std::optional<DType> output_dtype = {},
                         DeviceType device = DeviceType::cpu);

/// Makes the same plan again from the five fields of the same names, with no search. They are
/// checked, so they may come from another process.
NetworkPlan rebuild_plan(Network network, const Path& path, std::vector<SlicedLabel> sliced,
                         DType dtype, std::optional<std::size_t> memory_limit);

/// The same path, with its slices cut further to fit a lower limit. Nothing if they cannot be.
std::optional<NetworkPlan> slice_finer(NetworkPlan plan, std::size_t memory_limit,
                                       DType output_dtype, std::stop_token stop);

/// A step in the equation's own labels: "ij,jk->ik".
std::string step_equation(const NetworkPlan& plan, std::size_t step);

/// Totals, then a table of the steps. `engines` is empty or has a description for each step.
std::string to_string(const NetworkPlan& plan, std::span<const std::string> engines = {},
                      std::optional<std::size_t> peak_bytes_with_engines = {});

}  // namespace einloom::detail
