// The loop over an einsum's steps and slices.

#include <algorithm>
#include <array>
#include <utility>

#include "core/checked.hpp"
#include "core/message.hpp"
#include "einsum/monitor.hpp"
#include "memory/cache.hpp"
#include "ops/arguments.hpp"
#include "ops/einsum_executable.hpp"

namespace einloom::detail {
namespace {

/// Each sliced label at least doubles the number of slices.
constexpr std::size_t max_sliced_labels = 64;

const Stream default_stream;

const Stream& stream_of(const EinsumCall& call) {
  return call.stream != nullptr ? *call.stream : default_stream;
}

void* native_stream(const EinsumCall& call) {
  return call.stream != nullptr ? call.stream->native_handle() : nullptr;
}

std::int64_t length(const SliceRange& range) {
  return range.begin < range.end ? ceil_div(range.end - range.begin, range.step) : 0;
}

void check_range(const SliceRange& range, std::int64_t slices) {
  if (range.step < 1) fail("einsum: the step between slices is ", range.step, ", not at least 1");
  if (range.begin >= range.end) return;
  const std::int64_t extreme =
      range.begin < 0 ? range.begin : range.begin + (length(range) - 1) * range.step;
  if (extreme < 0 || extreme >= slices) {
    fail<OutOfRange>("einsum: there is no slice ", extreme, " in a plan of ", slices,
                     slices == 1 ? " slice" : " slices");
  }
}

}  // namespace

class EinsumExecutable::Runner {
 public:
  Runner(const EinsumExecutable& executable, const EinsumCall& call)
      : self_(executable),
        plan_(*executable.plan_),
        call_(call),
        inputs_(call.inputs),
        monitor_(call.progress, call.stop),
        native_stream_(native_stream(call)) {}

  void run() {
    const SliceRange all{0, plan_.num_slices};
    const std::span ranges = call_.slices.value_or(std::span(&all, 1));
    double slices = 0;
    for (const SliceRange& range : ranges) slices += static_cast<double>(length(range));
    monitor_.report(0);
    if (slices == 0 || self_.steps_.empty() || call_.alpha.is_zero()) {
      scale_output();
      return;
    }

    take_workspace();
    for (const NetworkStep& step : plan_.steps) {
      total_work_ += (step.flops + 1) * (step.per_slice ? slices : 1);
    }
    if (plan_.sliced.empty()) {
      // The one slice may have been named more than once.
      const std::size_t last = self_.steps_.size() - 1;
      run_steps(0, last);
      for (double count = 0; count < slices; ++count) {
        run_last_step(call_.output, call_.alpha, count == 0 ? call_.beta : 1);
      }
    } else {
      run_slices(ranges);
    }
    monitor_.finish();
  }

 private:
  void scale_output() const {
    if (call_.beta.is_one()) return;
    self_.scaling().run({.c = call_.output,
                         .d = call_.output,
                         .scalars = {.s = 0, .c = call_.beta},
                         .stream = native_stream_});
  }

  std::byte* rent(std::size_t bytes, StoragePtr& owner) const {
    owner = rent_bytes(self_.settings_.device, bytes, stream_of(call_));
    return static_cast<std::byte*>(owner->data);
  }

  void take_workspace() {
    if (call_.workspace) {
      arena_ = static_cast<std::byte*>(*call_.workspace);
    } else if (self_.peak_bytes_ > 0) {
      arena_ = rent(self_.peak_bytes_, workspace_);
    }
    if (self_.peak_bytes_ > self_.engine_offset_) engine_workspace_ = arena_ + self_.engine_offset_;
  }

  /// Slices write the output while others have yet to read the inputs. So an input that overlaps it
  /// is copied, gaps and all, which leaves its strides as they were planned.
  void copy_overlapping_inputs() {
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (!self_.overlaps_output(i, call_)) continue;
      if (redirected_.empty()) redirected_.assign(inputs_.begin(), inputs_.end());
      const auto [begin, end] = footprint_of(self_.inputs_[i]);
      std::byte* const copy = rent(end - begin, copies_.emplace_back());
      Problem bytes{.modes = {{end - begin, {1, 0, 0, 1}, bit(A) | bit(D)}}, .compute = DType::u8};
      bytes.dtype.fill(DType::u8);
      cached_plan(std::move(bytes), self_.settings_)
          ->run_pooled({.a = static_cast<const std::byte*>(inputs_[i]) + begin,
                        .d = copy,
                        .stream = native_stream_},
                       stream_of(call_));
      redirected_[i] = copy - begin;
      inputs_ = redirected_;
    }
  }

  std::int64_t displacement(const std::vector<Jump>& jumps) const {
    std::int64_t bytes = 0;
    for (const Jump& jump : jumps) bytes += range_of_[jump.sliced] * jump.bytes;
    return bytes;
  }

  const void* address(const Source& source) const {
    if (source.operand < 0) return arena_ + source.offset;
    return static_cast<const std::byte*>(inputs_[source.operand]) + displacement(source.jumps);
  }

  Arguments arguments_of(std::size_t index, void* result) {
    const NetworkStep& step = plan_.steps[index];
    monitor_.report(done_work_ / total_work_);
    done_work_ += step.flops + 1;
    const auto& sources = self_.steps_[index].sources;
    return {.a = address(sources[0]),
            .b = step.right >= 0 ? address(sources[1]) : nullptr,
            .d = result,
            .workspace = engine_workspace_,
            .stream = native_stream_};
  }

  void run_steps(std::size_t first, std::size_t last) {
    for (std::size_t i = first; i < last; ++i) {
      const Arguments arguments = arguments_of(i, arena_ + plan_.steps[i].offset);
      self_.steps_[i].plans[variant_]->run(arguments, call_.may_wait);
    }
  }

  void run_last_step(void* result, const Scalar& alpha, const Scalar& beta) {
    Arguments arguments = arguments_of(self_.steps_.size() - 1, result);
    arguments.c = result;
    arguments.scalars = {.s = alpha, .c = beta};
    const Plan& plan = *self_.steps_.back().plans[variant_];
    if (plan_.sliced.empty() && plan.find_overlap(arguments)) {
      plan.run_pooled(arguments, stream_of(call_), call_.may_wait);
    } else {
      plan.run(arguments, call_.may_wait);
    }
  }

  void select(std::int64_t slice) {
    variant_ = 0;
    for (std::size_t i = plan_.sliced.size(); i-- > 0;) {
      const auto [label, parts] = plan_.sliced[i];
      range_of_[i] = slice % parts;
      slice /= parts;
      if (plan_.network.extents[label] % parts == 0) continue;
      variant_ = 2 * variant_ + (range_of_[i] == parts - 1 ? 1 : 0);
    }
  }

  void* selected_output() const {
    return static_cast<std::byte*>(call_.output) + displacement(self_.output_jumps_);
  }

  void* partial_sum(int level) const {
    return arena_ + plan_.arena_bytes + level * plan_.bytes_of(plan_.steps.back());
  }

  /// What scales a sum as a term is added to it. The level after the partial sums is the output.
  Scalar add_term(int level) {
    if (terms_[level]++ > 0) return 1;
    return level < self_.partial_sums_ ? Scalar(0) : output_beta_;
  }

  /// Passes on the partial sums that are full, or all of them.
  void carry(bool all) {
    for (int level = 0; level < self_.partial_sums_; ++level) {
      if (terms_[level] < (all ? 1 : terms_per_partial_sum)) continue;
      terms_[level] = 0;
      const bool is_last = level + 1 == self_.partial_sums_;
      void* const next = is_last ? selected_output() : partial_sum(level + 1);
      (is_last ? self_.deliver_ : self_.carry_)[variant_]->run(
          {.a = partial_sum(level),
           .c = next,
           .d = next,
           .scalars = {.s = is_last ? call_.alpha : 1, .c = add_term(level + 1)},
           .workspace = engine_workspace_,
           .stream = native_stream_});
    }
  }

  void run_slices(std::span<const SliceRange> ranges) {
    copy_overlapping_inputs();
    const auto shared = static_cast<std::size_t>(
        std::ranges::find(plan_.steps, true, &NetworkStep::per_slice) - plan_.steps.begin());
    run_steps(0, shared);
    // A subset may miss parts of the output, or come back to one.
    if (call_.slices) scale_output();
    output_beta_ = call_.slices ? 1 : call_.beta;

    const std::int64_t slices_per_sum = plan_.slices_per_sum();
    std::int64_t sum = -1;
    for (const SliceRange& range : ranges) {
      for (std::int64_t i = 0, count = length(range); i < count; ++i) {
        const std::int64_t slice = range.begin + i * range.step;
        if (std::exchange(sum, slice / slices_per_sum) != slice / slices_per_sum) {
          carry(true);
          terms_[self_.partial_sums_] = 0;
        }
        select(slice);
        run_steps(shared, self_.steps_.size() - 1);
        if (self_.partial_sums_ == 0) {
          run_last_step(selected_output(), call_.alpha, add_term(0));
        } else {
          run_last_step(partial_sum(0), 1, add_term(0));
          carry(false);
        }
      }
    }
    carry(true);
  }

  const EinsumExecutable& self_;
  const NetworkPlan& plan_;
  const EinsumCall& call_;
  std::span<const void* const> inputs_;
  Monitor monitor_;
  double done_work_ = 0;
  double total_work_ = 0;

  void* native_stream_;
  StoragePtr workspace_;
  std::byte* arena_ = nullptr;
  void* engine_workspace_ = nullptr;
  std::vector<StoragePtr> copies_;
  std::vector<const void*> redirected_;

  std::array<std::int64_t, max_sliced_labels> range_of_{};  // in the selected slice
  std::size_t variant_ = 0;
  std::array<std::int64_t, 10> terms_{};  // in each level of the sum: 256^8 is beyond any count
  Scalar output_beta_;
};

Arguments EinsumExecutable::direct_arguments(const EinsumCall& call) const {
  const auto& sources = steps_.back().sources;
  const auto input = [&](const Source& source) {
    return source.operand >= 0 ? call.inputs[source.operand] : nullptr;
  };
  return {.a = input(sources[0]),
          .b = input(sources[1]),
          .c = call.output,
          .d = call.output,
          .scalars = {.s = call.alpha, .c = call.beta},
          .stream = native_stream(call)};
}

void EinsumExecutable::check_supplied_workspace(const EinsumCall& call) const {
  const Footprint own{.end = static_cast<std::int64_t>(peak_bytes_)};
  const auto meets_workspace = [&](const EinsumOperand& operand, const void* origin) {
    return peak_bytes_ != 0 && origin != nullptr &&
           !are_apart(footprint_of(operand), own, byte_distance(origin, *call.workspace));
  };
  if (meets_workspace(output_, call.output)) fail("einsum: the workspace overlaps the output");
  if (steps_.empty() || call.alpha.is_zero()) return;

  // Without slices, only the last step can meet the output.
  const BoundStep& last = steps_.back();
  const auto role =
      plan_->sliced.empty() ? last.plans[0]->find_overlap(direct_arguments(call)) : std::nullopt;
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (meets_workspace(inputs_[i], call.inputs[i])) {
      fail("einsum: the workspace overlaps operand ", i);
    }
    if (role ? last.sources[*role].operand == i
             : !plan_->sliced.empty() && overlaps_output(i, call)) {
      fail("einsum: operand ", i, " overlaps the output, which takes a temporary from the pool: ",
           "pass a separate output, or no workspace");
    }
  }
}

void EinsumExecutable::check(const EinsumCall& call) const {
  require_memory();
  check_scalar("einsum", "alpha", call.alpha, compute_);
  check_scalar("einsum", "beta", call.beta, compute_);
  if (call.slices) {
    for (const SliceRange& range : *call.slices) check_range(range, plan_->num_slices);
  }
  if (call.workspace) check_supplied_workspace(call);
}

void EinsumExecutable::run(const EinsumCall& call) const {
  check(call);
  if (is_direct() && !call.slices && !call.workspace) {
    steps_[0].plans[0]->run_pooled(direct_arguments(call), stream_of(call), call.may_wait);
  } else {
    Runner(*this, call).run();
  }
}

}  // namespace einloom::detail
