// The engines take any strides. They are fastest when the larger operand and the result share a run
// of innermost labels, and when labels that play the same part lie together, so that they fuse.
//
// One order serves both ends: the longer a label has to live, the further in it goes. Labels that
// are summed together then lie together, in the same order in both operands, and the innermost ones
// pass unchanged through many steps. Two rules come before that order. A result begins with the
// run that its larger operand begins with, or else with labels that all come from one source. And a
// label that counts off a batch of real matrix products goes outermost.

#include "einsum/layouts.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "core/checked.hpp"

namespace einloom::detail {
namespace {

/// A contiguous run of this many elements fills vectors and cache lines.
constexpr double short_run = 16;
/// One of this many also suits the prefetchers. Beyond it, the order serves later steps instead.
constexpr double long_run = 256;
/// A result pays no heed to the layout of an operand that is this many times smaller than itself,
/// or that has no more elements than stay in the nearest cache.
constexpr double negligible_ratio = 8;
constexpr double negligible_elements = 1024;
/// Matrices with all of M, N and K at least this large are better multiplied one pair at a time
/// than with a batch label in the vector lanes.
constexpr double least_matrix_side = 8;

/// Where a label of a step's result comes from.
enum Origin : std::uint8_t { nowhere = 0, larger = 1, smaller = 2, both = 3 };

class Chooser {
 public:
  Chooser(const NetworkPlan& plan, const Axes& output, std::vector<Axes>& tensors)
      : plan_(plan),
        tensors_(tensors),
        extents_(slice_extents(plan)),
        labels_(extents_.size()),
        reader_(plan.steps.size(), -1) {
    const int steps = static_cast<int>(plan.steps.size());
    for (int i = 0; i < steps; ++i) {
      const NetworkStep& step = plan.steps[i];
      for (const LabelId label : step.labels) labels_[label].lifetime = i + 1;
      for (const int tensor : {step.left, step.right}) {
        if (tensor >= plan.network.operands()) reader_[tensor - plan.network.operands()] = i;
      }
    }
    // A label lives until the step that reads the last intermediate to have it.
    for (Label& label : labels_) {
      if (label.lifetime > 0 && label.lifetime < steps)
        label.lifetime = reader_[label.lifetime - 1];
    }
    for (std::size_t i = 0; i < output.size(); ++i) {
      labels_[output[i].label].lifetime = steps + static_cast<int>(output.size() - i);
    }
    // Between labels of one lifetime, the largest operand that has them sets the order.
    std::vector<double> authority(labels_.size());
    for (const Axes& axes : tensors) {
      const double size = volume(axes);
      for (std::size_t depth = 0; depth < axes.size(); ++depth) {
        if (size <= authority[axes[depth].label]) continue;
        authority[axes[depth].label] = size;
        labels_[axes[depth].label].depth = static_cast<int>(depth);
      }
    }
  }

  void run() {
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) tensors_.push_back(choose(i));
  }

 private:
  struct Label {
    int lifetime = 0;
    int depth = 0;
    // These three describe the step at hand.
    std::uint8_t origin = nowhere;
    bool is_outer = false;
    bool is_placed = false;
  };

  double volume(const Axes& axes) const { return volume_of(axes, extents_); }

  /// Marks the batch labels of a step, if its matrices are large enough to matter.
  void mark_outer_labels(const NetworkStep& step) {
    if (step.right < 0) return;
    const LabelIds& left = plan_.labels_of(step.left);
    const LabelIds& right = plan_.labels_of(step.right);
    const auto origin = [&](LabelId label) {
      return (std::ranges::count(left, label) > 0 ? 1 : 0) |
             (std::ranges::count(right, label) > 0 ? 2 : 0);
    };
    std::array<double, 4> sides{step.flops / 2 / step.elements, 1, 1, 1};
    if (sides[0] < least_matrix_side) return;
    for (const LabelId label : step.labels) sides[origin(label)] *= extents_[label];
    if (std::min(sides[1], sides[2]) < least_matrix_side) return;
    for (const LabelId label : step.labels) labels_[label].is_outer |= origin(label) == both;
  }

  /// The innermost labels of `operand`, as far as the result has them too.
  LabelIds inherited_run(const Axes& operand, int reader) const {
    LabelIds run;
    double length = 1;
    for (const StridedLabel& axis : operand) {
      const Label& label = labels_[axis.label];
      if (extents_[axis.label] == 1) continue;
      if (label.is_placed || label.is_outer || length >= long_run) break;
      if (length >= short_run &&
          (label.lifetime == reader || label.origin != labels_[run[0]].origin)) {
        break;
      }
      run.push_back(axis.label);
      length *= static_cast<double>(extents_[axis.label]);
    }
    if (length < short_run) run.clear();
    return run;
  }

  /// The first labels of one origin in `order`: of whichever origin first has enough for a run.
  LabelIds fresh_run(const LabelIds& order) const {
    std::array<double, 4> length{1, 1, 1, 1};
    for (auto last = order.begin(); last != order.end() && !labels_[*last].is_outer; ++last) {
      const std::uint8_t origin = labels_[*last].origin;
      length[origin] *= static_cast<double>(extents_[*last]);
      if (length[origin] < short_run) continue;
      LabelIds run(order.begin(), last + 1);
      std::erase_if(run, [&](LabelId label) { return labels_[label].origin != origin; });
      return run;
    }
    return {};
  }

  Axes choose(std::size_t index) {
    const NetworkStep& step = plan_.steps[index];
    const Axes none;
    const Axes* large = &tensors_[step.left];
    const Axes* small = step.right >= 0 ? &tensors_[step.right] : &none;
    if (volume(*large) < volume(*small)) std::swap(large, small);

    for (const Axes* operand : {large, small}) {
      for (const StridedLabel& axis : *operand) labels_[axis.label].origin = nowhere;
    }
    for (const auto& [operand, origin] : {std::pair(large, larger), std::pair(small, smaller)}) {
      for (const StridedLabel& axis : *operand) {
        Label& label = labels_[axis.label];
        label.origin |= origin;
        label.is_outer = false;
        label.is_placed = true;
      }
    }
    for (const LabelId label : step.labels) labels_[label].is_placed = false;
    mark_outer_labels(step);
    if (reader_[index] >= 0) mark_outer_labels(plan_.steps[reader_[index]]);

    LabelIds order = step.labels;
    std::ranges::sort(order, {}, [&](LabelId id) {
      const Label& label = labels_[id];
      return std::tuple(label.is_outer, -label.lifetime, label.depth, id);
    });
    const bool matters =
        volume(*large) > std::max(negligible_elements, step.elements / negligible_ratio);
    LabelIds run = matters ? inherited_run(*large, reader_[index]) : LabelIds();
    if (run.empty()) run = fresh_run(order);

    Axes axes;
    axes.reserve(order.size());
    std::int64_t stride = 1;
    for (const LabelIds* part : {&run, &order}) {
      for (const LabelId label : *part) {
        if (std::exchange(labels_[label].is_placed, true)) continue;
        axes.push_back({label, std::exchange(stride, saturating_mul(stride, extents_[label]))});
      }
    }
    return axes;
  }

  const NetworkPlan& plan_;
  std::vector<Axes>& tensors_;
  std::vector<std::int64_t> extents_;
  std::vector<Label> labels_;
  std::vector<int> reader_;  // by step: the step that reads its result
};

}  // namespace

Axes axes_of(const LabelIds& labels, const Layout& layout) {
  Axes axes;
  axes.reserve(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (layout.shape()[i] == 1) continue;
    const auto found = std::ranges::find(axes, labels[i], &StridedLabel::label);
    StridedLabel& axis = found != axes.end() ? *found : axes.emplace_back(StridedLabel{labels[i]});
    // The strides of an empty array mean nothing, and need not be small enough to add.
    if (layout.size() > 0) axis.stride += layout.strides()[i];
  }
  std::ranges::sort(axes, {}, [](const StridedLabel& axis) {
    return std::tuple(axis.stride == 0, std::abs(axis.stride), axis.label);
  });
  return axes;
}

std::vector<std::int64_t> slice_extents(const NetworkPlan& plan) {
  std::vector<std::int64_t> extents = plan.network.extents;
  for (const SlicedLabel& sliced : plan.sliced) extents[sliced.label] = plan.width(sliced);
  return extents;
}

void choose_layouts(const NetworkPlan& plan, const Axes& output, std::vector<Axes>& tensors) {
  tensors.reserve(tensors.size() + plan.steps.size());
  Chooser(plan, output, tensors).run();
}

Layout best_output_layout(const NetworkPlan& plan, std::span<const Layout> inputs) {
  const Network& network = plan.network;
  Layout row_major(network.output_shape());
  if (network.is_empty) return row_major;
  std::vector<Axes> tensors;
  tensors.reserve(inputs.size());
  for (int i = 0; i < network.operands(); ++i) {
    tensors.push_back(axes_of(network.inputs[i], inputs[i]));
  }
  choose_layouts(plan, {}, tensors);

  Strides strides = row_major.strides();
  std::int64_t stride = 1;
  for (const StridedLabel& axis : tensors.back()) {
    const auto position = std::ranges::find(network.output, axis.label) - network.output.begin();
    strides[position] = std::exchange(stride, stride * network.extents[axis.label]);
  }
  return {row_major.shape(), strides};
}

}  // namespace einloom::detail
