#pragma once

// Several contractions as one piece of work, so that a back end may fuse them:
//
//     output = alpha * (the result of the last step) + beta * output
//
// The steps form a tree. If they all run over some label, and none but the last sums it, they only
// *carry* that label. The whole tree can then be done for one range of it after another, and no
// intermediate need ever be whole.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "problem/backend.hpp"
#include "problem/labelled.hpp"

namespace einloom::detail {

struct Chain {
  struct Tensor {
    /// An intermediate's only suggest an order.
    Axes axes;
    DType dtype{};
    Op op = Op::identity;

    Factor factor() const { return {&axes, dtype, op}; }
  };
  /// The product of two earlier tensors, summed over the labels that its result lacks. Those are in
  /// both. Each tensor is read by one step.
  struct Step {
    int left, right;
  };

  /// By label. None is 0, and no axis has a label of extent 1.
  std::vector<std::int64_t> extents;
  /// The inputs, and then the result of each step.
  std::vector<Tensor> tensors;
  std::vector<Step> steps;
  /// Of the last step. The others compute in the type of their result.
  DType compute{};
  Precision precision = Precision::standard;
  /// As a Problem's, and a planner has to make it exact: see twins.hpp. `twins` is by label.
  Symmetry symmetry = Symmetry::none;
  std::vector<std::int8_t> twins;

  int inputs() const { return static_cast<int>(tensors.size() - steps.size()); }
  int output_index() const { return static_cast<int>(tensors.size()) - 1; }
  const Tensor& output() const { return tensors.back(); }
  bool is_intermediate(int tensor) const { return tensor >= inputs() && tensor < output_index(); }
  double elements(int tensor) const { return volume_of(tensors[tensor].axes, extents); }
  double bytes(int tensor) const {
    return elements(tensor) * static_cast<double>(size_of(tensors[tensor].dtype));
  }
};

/// The labels that the steps only carry. Twins are not among them: a part needs both whole.
LabelIds carried_labels(const Chain& chain);

/// Each pointer is to the element at index zero. The output overlaps nothing, except that it may
/// be an input for which the launch `works_in_place`.
struct ChainArguments {
  std::span<const void* const> inputs;
  void* output = nullptr;
  Scalar alpha = 1;  ///< not 0
  Scalar beta = 0;
  void* workspace = nullptr;
};

/// One way to run one Chain. It is to a Chain what a `Launch` is to a Problem.
class ChainLaunch {
 public:
  virtual ~ChainLaunch() = default;

  virtual void run(const ChainArguments& arguments) const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  virtual double estimated_seconds() const = 0;
  virtual LaunchInfo info() const = 0;
  /// Whether this input and the output may have the same pointer.
  virtual bool works_in_place(int input) const = 0;
  std::string describe() const { return to_string(info()); }
};

using ChainLaunches = std::vector<std::shared_ptr<const ChainLaunch>>;

/// Gives the best launch within the workspace limit, or for `Search::tuning` all that differ, but
/// none that would take `seconds_to_beat` or longer.
using ChainPlanner = ChainLaunches(const Chain& chain, const Target& target,
                                   double seconds_to_beat);

}  // namespace einloom::detail
