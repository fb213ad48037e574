#include "cpu/chain/body.hpp"

#include <algorithm>
#include <utility>

#include "core/arena.hpp"
#include "core/dtypes.hpp"

namespace einloom::detail::cpu::interleaved {
namespace {

/// A stride that is a multiple of this many vectors gets one more, or the terms of a sum would all
/// fall in a few cache sets.
constexpr std::int64_t conflicting_stride = 32;

std::int64_t padded(std::int64_t stride) { return stride + (stride % conflicting_stride == 0); }

class Builder {
 public:
  Builder(const Chain& chain, const Kernels& kernels) : chain_(chain), kernels_(kernels) {}

  std::optional<Body> build(const LabelIds& batch, double most_vectors) && {
    body_.tensors.reserve(chain_.tensors.size());
    for (const Chain::Tensor& whole : chain_.tensors) {
      const bool is_input = std::ssize(body_.tensors) < chain_.inputs();
      Body::Tensor& tensor = body_.tensors.emplace_back(
          Body::Tensor{.is_complex = is_complex(whole.dtype), .axes = whole.axes});
      const auto in_batch = [&](auto& axis) { return std::ranges::count(batch, axis.label) != 0; };
      tensor.is_constant = std::erase_if(tensor.axes, in_batch) == 0 && is_input;
      if (!tensor.is_constant && size_of(tensor) > most_vectors) return std::nullopt;
      // Until the layout is made, a stride is the room that a label needs.
      for (auto& [label, room] : tensor.axes) room = chain_.extents[label];
    }
    body_.steps.reserve(chain_.steps.size());
    for (const Chain::Step& step : chain_.steps) add_step(step);
    for (auto step = body_.steps.rbegin(); step != body_.steps.rend(); ++step) try_in_place(*step);
    lay_out();
    if (static_cast<double>(body_.vectors) > most_vectors) return std::nullopt;
    return std::move(body_);
  }

 private:
  double size_of(const Body::Tensor& tensor) const {
    return tensor.words() * volume_of(tensor.axes, chain_.extents);
  }

  static double room_of(const Body::Tensor& tensor) {
    double room = tensor.words();
    for (const StridedLabel& axis : tensor.axes) room *= static_cast<double>(axis.stride);
    return room;
  }

  void add_step(Chain::Step pair) {
    const auto rank = [&](int tensor) {
      return std::pair(!body_.tensors[tensor].is_constant, size_of(body_.tensors[tensor]));
    };
    if (rank(pair.left) < rank(pair.right)) std::swap(pair.left, pair.right);
    Body::Step step{pair.left, pair.right, chain_.inputs() + static_cast<int>(body_.steps.size())};
    const Axes &left = body_.tensors[step.left].axes, &right = body_.tensors[step.right].axes;
    for (const auto [label, room] : left) {
      const bool is_kept = has_label(body_.tensors[step.result].axes, label);
      (!is_kept ? step.terms : has_label(right, label) ? step.entries : step.rows).push_back(label);
    }
    for (const auto [label, room] : right) {
      if (!has_label(left, label)) step.columns.push_back(label);
    }
    for (LabelIds* labels : {&step.terms, &step.columns})
      std::ranges::sort(*labels, {}, [&](LabelId x) { return std::pair(-chain_.extents[x], x); });
    body_.steps.push_back(std::move(step));
  }

  /// The label of left whose place one of the result's takes.
  static LabelId replaced_by(LabelId label, const Body::Step& step) {
    const auto column = std::ranges::find(step.columns, label);
    return column != step.columns.end() ? step.terms[column - step.columns.begin()] : label;
  }

  void try_in_place(Body::Step& step) {
    Body::Tensor& left = body_.tensors[step.left];
    const Body::Tensor &right = body_.tensors[step.right], &result = body_.tensors[step.result];
    if (left.is_complex != result.is_complex || step.columns.size() > step.terms.size()) return;
    const double columns = volume_of(step.columns, chain_.extents) * right.words();
    const auto& tiles = kernels_.multiply[static_cast<int>(Right::constant)][0];
    if (right.is_constant ? columns > most_columns || !tiles[static_cast<int>(columns) - 1]
                          : columns > 1)
      return;
    Body::Tensor roomy = left;
    for (const auto [label, room] : result.axes) {
      const auto axis =
          std::ranges::find(roomy.axes, replaced_by(label, step), &StridedLabel::label);
      axis->stride = std::max(axis->stride, room);
    }
    step.is_in_place = room_of(roomy) <= room_of(left) + room_of(result);
    if (step.is_in_place) left = std::move(roomy);
  }

  void lay_out() {
    std::vector<ArenaBlock> blocks;
    std::vector<std::size_t> block_of(body_.tensors.size());
    const auto add_block = [&](int index, int now) {
      Body::Tensor& tensor = body_.tensors[index];
      tensor.span = tensor.words();
      for (auto& [label, stride] : tensor.axes) {
        const std::int64_t room = std::exchange(stride, padded(tensor.span));
        tensor.span = stride * room;
      }
      block_of[index] = blocks.size();
      blocks.push_back({static_cast<std::size_t>(tensor.span), now, now});
    };
    for (int now = 0; now < std::ssize(body_.steps); ++now) {
      const Body::Step& step = body_.steps[now];
      for (const int index : {step.left, step.right}) {
        if (body_.tensors[index].is_constant) continue;
        if (index < chain_.inputs()) add_block(index, now);
        blocks[block_of[index]].last_step = now;
      }
      if (!step.is_in_place) {
        add_block(step.result, now);
        continue;
      }
      const Body::Tensor& left = body_.tensors[step.left];
      Body::Tensor& result = body_.tensors[step.result];
      for (auto& [label, stride] : result.axes)
        stride = stride_along(left.axes, replaced_by(label, step));
      result.span = left.span;
      block_of[step.result] = block_of[step.left];
    }
    body_.vectors = padded(static_cast<std::int64_t>(place_blocks(blocks)));
    for (std::size_t i = 0; i < body_.tensors.size(); ++i)
      body_.tensors[i].origin = static_cast<std::int64_t>(blocks[block_of[i]].offset);
  }

  const Chain& chain_;
  const Kernels& kernels_;
  Body body_;
};

}  // namespace

std::optional<Body> make_body(const Chain& chain, const LabelIds& batch, double most_vectors,
                              const Kernels& kernels) {
  return Builder(chain, kernels).build(batch, most_vectors);
}

}  // namespace einloom::detail::cpu::interleaved
