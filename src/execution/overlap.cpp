// An einsum whose output, or whose workspace, shares memory with an input.

#include <utility>

#include "core/message.hpp"
#include "core/reach.hpp"
#include "execution/executable.hpp"
#include "memory/cache.hpp"
#include "problem/program.hpp"

namespace einloom::detail {
namespace {

/// A copy of an input that takes no more room than it needs.
struct Compact {
  Problem copy;  ///< of bytes
  Layout layout;
  std::int64_t origin = 0;  ///< of the element at index zero, in the copy
  std::int64_t bytes = 0;
};

Compact compact(const EinsumOperand& input, std::int64_t unit, const Footprint& footprint) {
  const Layout& layout = input.layout;
  const auto size = static_cast<std::int64_t>(size_of(input.dtype));
  Problem copy{.compute = DType::u8};
  copy.dtype.fill(DType::u8);
  const auto add = [&copy](std::int64_t extent, std::int64_t stride) {
    copy.modes.push_back({extent, {stride, 0, 0, stride}, bit(A) | bit(D)});
  };

  // The bytes of an element come first, and stay first. A broadcast axis stays one.
  add(size, 1);
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    const std::int64_t extent = layout.strides()[axis] != 0 ? layout.shape()[axis] : 1;
    add(extent, extent > 1 ? layout.strides()[axis] * unit : 1);
  }
  const std::int64_t bytes = make_dense(copy, D);
  // Axes that overlap each other, as a sliding window's do, take less room as they are.
  if (const std::int64_t span = footprint.end - footprint.begin; span <= bytes) {
    copy.modes.clear();
    add(span, 1);
    return {std::move(copy), layout, -footprint.begin, span};
  }
  Strides strides = layout.strides();
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    if (strides[axis] != 0) strides[axis] = copy.modes[axis + 1].stride[D] / unit;
  }
  return {std::move(copy), Layout(layout.shape(), strides), 0, bytes};
}

}  // namespace

Footprint EinsumExecutable::footprint_of(int index) const {
  const auto& [dtype, layout, op, device] = operand(index);
  if (layout.size() == 0) return {};
  const auto [begin, end] = reach(layout);
  const std::int64_t unit = stride_unit(dtype, conversion(index).encoding);
  return {(begin - layout.offset()) * unit,
          (end - 1 - layout.offset()) * unit + static_cast<std::int64_t>(size_of(dtype))};
}

bool EinsumExecutable::overlaps_output(int index, const EinsumCall& call) const {
  const std::int64_t distance = byte_distance(call.inputs[index], call.output);
  return !are_apart(footprint_of(index), footprint_of(output_index()), distance) &&
         may_overlap_output(beside_output(index), A, distance);
}

bool EinsumExecutable::may_write_output_from(std::size_t first, const EinsumCall& call) const {
  for (std::size_t i = first; i < steps_.size(); ++i) {
    const ChainLaunch* const chain = plans_of(steps_[i], call)[0].fused.get();
    const std::span inputs =
        chain != nullptr ? std::span(steps_[i].inputs) : std::span(loop_.steps[i].place).first(2);
    for (int input = 0; input < std::ssize(inputs); ++input) {
      const int index = inputs[input].buffer;
      if (index < 0 || index == output_index()) continue;
      const bool is_in_place = i == first && chain != nullptr &&
                               call.inputs[index] == call.output && chain->works_in_place(input);
      if (!is_in_place && overlaps_output(index, call)) return false;
    }
  }
  return true;
}

// A plain last step has its own way round an overlap.
bool EinsumExecutable::may_need_copies(const EinsumCall& call) const {
  return writes_early() || (last_plan().fused && !may_write_output_from(steps_.size() - 1, call));
}

// The copies have strides of their own, so the plan is bound again. Its steps come from the cache.
bool EinsumExecutable::run_on_copies(const EinsumCall& call) const {
  std::vector<EinsumOperand> inputs;
  std::vector<const void*> origins;
  std::vector<StoragePtr> copies;
  const Stream& stream = stream_of(call);
  for (int i = 0; i < output_index(); ++i) {
    if (!overlaps_output(i, call)) continue;
    if (copies.empty()) {
      inputs = inputs_;
      origins.assign(call.inputs.begin(), call.inputs.end());
    }
    auto [copy, layout, origin, bytes] =
        compact(inputs_[i], stride_unit(inputs_[i].dtype, conversion(i).encoding), footprint_of(i));
    auto* const data = static_cast<std::byte*>(
        copies.emplace_back(rent_bytes(settings_.device, bytes, stream))->data);
    cached_plan(std::move(copy), settings_)
        ->run_pooled({.a = static_cast<const std::byte*>(origins[i]) - origin,
                      .d = data,
                      .stream = stream.native_handle()},
                     stream);
    inputs[i].layout = std::move(layout);
    origins[i] = data + origin;
  }
  if (copies.empty()) return false;
  EinsumCall redirected = call;
  redirected.inputs = origins;
  redirected.workspace.reset();
  EinsumExecutable(plan_, std::move(inputs), output_, settings_, precision_, call.stop,
                   conversions_, symmetries_)
      .run(redirected);
  return true;
}

void EinsumExecutable::check_supplied_workspace(const EinsumCall& call) const {
  const Footprint own{.end = static_cast<std::int64_t>(peak_bytes_)};
  const auto meets_workspace = [&](int index, const void* origin) {
    return peak_bytes_ != 0 && origin != nullptr &&
           !are_apart(footprint_of(index), own, byte_distance(origin, *call.workspace));
  };
  if (meets_workspace(output_index(), call.output))
    fail("einsum: the workspace overlaps the output");
  if (steps_.empty() || call.alpha.is_zero()) return;

  // Unless the output is written early, only the last step can meet it. Fusing others with that one
  // must not make a call fail, so their inputs are copied in spite of the workspace.
  const auto role = last_plan().plain && !writes_early()
                        ? last_plan().plain->find_overlap(direct_arguments(call))
                        : std::nullopt;
  const bool copies = may_need_copies(call);
  const NetworkStep& last = plan_->steps.back();
  const bool last_sums = last.flops > 2 * last.elements;
  for (int i = 0; i < output_index(); ++i) {
    if (meets_workspace(i, call.inputs[i])) fail("einsum: the workspace overlaps operand ", i);
    const bool counts = writes_early() || (last_sums && (i == last.left || i == last.right));
    if (role ? loop_.steps.back().place[*role].buffer == i
             : copies && counts && overlaps_output(i, call)) {
      fail("einsum: operand ", i, " overlaps the output, which takes a temporary from the pool: ",
           "pass a separate output, or no workspace");
    }
  }
}

}  // namespace einloom::detail
