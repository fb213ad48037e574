// From a network plan and its operands' descriptions to a planned Problem for each step.

#include <algorithm>
#include <ranges>
#include <utility>

#include "backend/backend.hpp"
#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "cpu/runtime/threads.hpp"
#include "einsum/layouts.hpp"
#include "execution/executable.hpp"
#include "execution/step_problem.hpp"
#include "execution/tracks.hpp"
#include "execution/twin_operands.hpp"
#include "problem/formula.hpp"

namespace einloom::detail {
namespace {

std::size_t capacity_of(Device device) { return runtime_of(device).capacity(device.index); }

template <class... Name>
void check_description(const EinsumOperand& operand, const Shape& shape, const Name&... name) {
  if (size_of(operand.dtype) == 0) {
    fail<TypeError>("einsum: ", name..., " has the unknown element type number ",
                    static_cast<int>(operand.dtype));
  }
  if (operand.layout.shape() != shape) {
    fail("einsum: ", name..., " has shape ", operand.layout.shape(), " but must have ", shape);
  }
  if (!is_addressable(operand.layout, operand.dtype)) {
    fail("einsum: ", name..., " (", operand.layout, " of ", operand.dtype,
         ") is too large to address");
  }
}

}  // namespace

void check_operands(const Network& network, DType dtype, std::span<const EinsumOperand> inputs,
                    const EinsumOperand& output) {
  const DType compute = compute_type(dtype);
  if (std::ssize(inputs) != network.operands()) {
    fail("einsum: the plan is for ", network.operands(), " operands but got ", inputs.size());
  }
  check_description(output, network.output_shape(), "the output");
  if (output.op != Op::identity) fail("einsum: the output cannot take the operator ", output.op);
  for (int i = 0; i < network.operands(); ++i) {
    const EinsumOperand& input = inputs[i];
    check_description(input, network.shapes[i], "operand ", i);
    if (loses_kind(input.dtype, output.dtype)) {
      fail<TypeError>("einsum: operand ", i, " (", input.layout.shape(), ") is ", input.dtype,
                      " but the output is ", output.dtype, ", which cannot hold it");
    }
    if (!is_unary(input.op) || !has_meaning(input.op, compute)) {
      fail<TypeError>("einsum: operand ", i, " cannot take the operator ", input.op, " in ",
                      compute);
    }
    // Beside a u64 it is read modulo 2^64, which forgets its sign.
    const bool needs_sign =
        !ignores_sign(input.op) && input.op != Op::ceil && input.op != Op::floor;
    if (compute == DType::u64 && kind_of(input.dtype) == Kind::signed_integer && needs_sign) {
      fail<TypeError>("einsum: operand ", i, " is ", input.dtype, ", and the operator ", input.op,
                      " cannot mix u64 with signed integers");
    }
  }
}

class EinsumExecutable::Binder {
 public:
  Binder(EinsumExecutable& executable, const std::stop_token& stop)
      : self_(executable),
        plan_(*executable.plan_),
        loop_(executable.loop_),
        network_(plan_.network),
        settings_(executable.settings_),
        stop_(stop),
        backend_(backend_of(settings_.device.type)) {}

  void run() {
    check_types();
    output_axes_ = axes_of(network_.output, self_.output_.layout);
    if (output_may_overlap_itself(self_.beside_output(self_.output_index()))) {
      fail("einsum: the output (", self_.output_.layout, ") overlaps itself");
    }
    if (network_.is_empty) return;

    reserve_memory();
    self_.fits_ = is_countable();
    if (!self_.fits_) return;
    if (!settings_.device.is_cpu()) leave_room_on_device();
    tensors_.reserve(network_.operands() + plan_.steps.size());
    for (int i = 0; i < network_.operands(); ++i) {
      tensors_.push_back(axes_of(network_.inputs[i], self_.inputs_[i].layout));
    }
    if (plan_.steps.size() > 1 || partial_sums_ > 0) {
      choose_layouts(plan_, output_axes_, tensors_);
    }
    cut_into_slices();
    bind_steps();

    if (engine_bytes_ > 0) self_.peak_bytes_ = self_.engine_offset_ + engine_bytes_;
    if (!settings_.device.is_cpu() || !self_.conversions_.empty()) return;
    self_.tracks_ = Tracks::plan(self_, stop_);
    if (self_.tracks_) self_.peak_bytes_ = std::max(self_.peak_bytes_, self_.tracks_->peak_bytes());
  }

 private:
  // The arithmetic sees an operand that is cast as one of the einsum's own type.
  void check_types() const {
    if (self_.conversions_.empty())
      return check_operands(network_, plan_.dtype, self_.inputs_, self_.output_);
    std::vector<EinsumOperand> seen = self_.inputs_;
    seen.push_back(self_.output_);
    for (std::size_t i = 0; i < seen.size(); ++i) {
      if (self_.conversions_[i].casts) seen[i].dtype = plan_.dtype;
    }
    check_operands(network_, plan_.dtype, std::span(seen).first(seen.size() - 1), seen.back());
  }

  void reserve_memory() {
    partial_sums_ = plan_.partial_sums(self_.output_.dtype);
    const std::size_t sums = saturating_mul(plan_.bytes_of(plan_.steps.back()), partial_sums_);
    const std::size_t bytes = self_.peak_bytes_ = saturating_add(plan_.arena_bytes, sums);
    self_.engine_offset_ = bytes > most_addressable ? bytes : round_up(bytes, workspace_alignment);

    const std::size_t limit = plan_.memory_limit.value_or(SIZE_MAX);
    // A plan for integers has no room for the sum that a wider output needs, but still serves one.
    if (bytes > limit && !self_.conversion(self_.output_index()).casts) {
      fail("einsum: summing slices for an output of ", self_.output_.dtype, " takes ", bytes,
           " bytes, above the memory_limit of ", limit, ": plan for that type");
    }
    if (bytes > settings_.workspace_limit) {
      fail("einsum: the intermediates take ", bytes,
           " bytes, above the workspace_limit: slice them with memory_limit");
    }
    if (const std::size_t room = std::min(limit, settings_.workspace_limit); room != SIZE_MAX) {
      settings_.workspace_limit = room - std::min(room, self_.engine_offset_);
    }
  }

  /// The engines' copies may be a large share of a GPU. Where the einsum's own arrays take more
  /// than half of it, they get half of what is left.
  void leave_room_on_device() {
    constexpr std::size_t least_room = std::size_t{64} << 20;
    std::size_t held = self_.peak_bytes_;
    for (int i = 0; i <= self_.output_index(); ++i) {
      const auto [begin, end] = self_.footprint_of(i);
      held = saturating_add(held, static_cast<std::size_t>(end - begin));
    }
    const std::size_t capacity = capacity_of(settings_.device);
    if (held <= capacity / 2 || settings_.workspace == Workspace::max) return;
    const std::size_t room = std::max(least_room, (capacity - std::min(held, capacity)) / 2);
    settings_.workspace_limit = std::min(settings_.workspace_limit, room);
  }

  bool is_countable() const {
    return self_.peak_bytes_ <= most_addressable &&
           std::ranges::all_of(plan_.steps, [](const NetworkStep& step) {
             return step.flops <= static_cast<double>(most_addressable);
           });
  }

  void cut_into_slices() {
    Partition& slices = loop_.partition;
    for (const SlicedLabel& sliced : std::views::reverse(plan_.sliced)) {
      slices.add({.mode = sliced.label,
                  .extent = network_.extents[sliced.label],
                  .width = plan_.width(sliced),
                  .is_summed = std::ranges::count(network_.output, sliced.label) == 0});
    }
    for (std::size_t shape = 0; shape < slices.shapes(); ++shape)
      shapes_.push_back(slices.extents(shape, network_.extents));
    loop_.terms_per_sum = terms_per_partial_sum;

    for (int i = 0; i <= self_.output_index() && !plan_.sliced.empty(); ++i) {
      const Axes& axes = i < self_.output_index() ? tensors_[i] : output_axes_;
      const std::int64_t unit = stride_unit(self_.operand(i).dtype, self_.conversion(i).encoding);
      loop_.jumps.push_back(slices.jumps([&](LabelId label) {
        const auto axis = std::ranges::find(axes, label, &StridedLabel::label);
        return axis != axes.end() ? axis->stride * unit : 0;
      }));
    }
  }

  /// d = sum(a * b). With `merges`, d is a sum that slices add into.
  void add_step(const Factor& a, const Factor& b, const Factor& d, DType compute, bool merges) {
    loop_.steps.push_back(
        {.place = {a.place, b.place, merges ? d.place : Place{}, d.place},
         .scaling = d.place.buffer == self_.output_index() ? Scaling::callers : Scaling::none});
    self_.steps_.push_back(plan_each_shape(a, b, d, compute, merges));
  }

  /// A wider output takes the sums of a half-precision network unrounded.
  Precision precision_of_steps() const {
    const bool ends_in_halves = is_small_float(plan_.dtype) && is_small_float(self_.output_.dtype);
    return ends_in_halves ? precision_between_halves(backend_, self_.precision_) : self_.precision_;
  }

  Variants plan_each_shape(const Factor& a, const Factor& b, const Factor& d, DType compute,
                           bool merges, const TwinOperands& pair = {}) {
    check_stop(stop_);
    Variants plans;
    plans.reserve(shapes_.size());
    for (const auto& extents : shapes_) {
      Problem problem = make_problem(a, b, d, compute, merges, extents, pair.twins);
      problem.precision = precision_of_steps();
      problem.symmetry = pair.symmetry;
      plans.push_back(plan_step(std::move(problem), {a.conversion, b.conversion, {}, d.conversion},
                                plan_.dtype, settings_, stop_));
      engine_bytes_ = std::max(engine_bytes_,
                               plans.back().ask([](auto& plan) { return plan.workspace_bytes(); }));
    }
    return plans;
  }

  void add_last_step(const Factor& a, const Factor& b) {
    add_step(a, b, sum(0), self_.compute_, true);
    if (network_.operands() < 3 || !self_.conversions_.empty() || !backend_.uses_symmetry) return;
    for (const TwinOperands& pair : find_twin_operands(plan_, self_.inputs_, tensors_))
      self_.symmetric_steps_.push_back(
          {pair.first, pair.second, plan_each_shape(a, b, sum(0), self_.compute_, true, pair)});
  }

  static Place in_arena(std::size_t offset) {
    return {Place::scratch, static_cast<std::int64_t>(offset)};
  }

  Factor factor(int tensor) const {
    if (tensor < 0) return {};
    if (const int step = tensor - network_.operands(); step >= 0) {
      return {.axes = &tensors_[tensor],
              .dtype = step_dtypes_[step],
              .place = in_arena(plan_.steps[step].offset)};
    }
    const EinsumOperand& input = self_.inputs_[tensor];
    return {&tensors_[tensor], input.dtype, input.op, self_.conversion(tensor), {tensor}};
  }

  /// The partial sums lie behind the arena. The level after them is the output.
  Factor sum(int level) const {
    if (level < partial_sums_) {
      return {.axes = &tensors_.back(),
              .dtype = self_.compute_,
              .place = in_arena(plan_.arena_bytes + level * plan_.bytes_of(plan_.steps.back()))};
    }
    const int output = self_.output_index();
    return {&output_axes_, self_.output_.dtype, Op::identity, self_.conversion(output), {output}};
  }

  /// By step, whether its result is kept in bf16: a contraction reads it, and may round it anyway.
  std::vector<bool> find_rounded_results() const {
    std::vector<bool> is_rounded(plan_.steps.size());
    if (!backend_.favours_halves || self_.precision_ != Precision::low ||
        self_.compute_ != DType::f32) {
      return is_rounded;
    }
    for (const NetworkStep& reader : plan_.steps) {
      if (reader.right < 0 || reader.flops <= 2 * reader.elements) continue;
      for (const int tensor : {reader.left, reader.right}) {
        if (tensor >= network_.operands()) is_rounded[tensor - network_.operands()] = true;
      }
    }
    return is_rounded;
  }

  void bind_steps() {
    const DType compute = self_.compute_;
    const std::vector<bool> is_rounded = find_rounded_results();
    self_.steps_.reserve(plan_.steps.size() + partial_sums_);
    loop_.steps.reserve(plan_.steps.size() + partial_sums_);
    for (int i = 0; i < std::ssize(plan_.steps); ++i) {
      const NetworkStep& step = plan_.steps[i];
      const Factor a = factor(step.left), b = factor(step.right);
      if (&step == &plan_.steps.back()) {
        add_last_step(a, b);
        break;
      }
      // In a complex network, what is made of real operands alone stays real.
      const auto is_real = [](const Factor& x) {
        return x.axes == nullptr ||
               (!is_complex(x.dtype) && x.op == Op::identity && !x.conversion.casts);
      };
      const DType arithmetic = is_real(a) && is_real(b) ? real_type(compute) : compute;
      step_dtypes_.push_back(is_rounded[i] ? DType::bf16 : arithmetic);
      add_step(a, b, factor(network_.operands() + i), arithmetic, false);
      if (!step.per_slice) loop_.steps.back().depends_on = CutSet{0};
    }
    for (int level = 0; level < partial_sums_; ++level) {
      loop_.begin_stage();
      add_step(sum(level), {}, sum(level + 1), compute, true);
    }
  }

  EinsumExecutable& self_;
  const NetworkPlan& plan_;
  Loop& loop_;
  const Network& network_;
  Settings settings_;  // of the steps
  const std::stop_token& stop_;
  const Backend& backend_;

  Axes output_axes_;
  std::vector<Axes> tensors_;
  std::vector<DType> step_dtypes_;
  std::vector<std::vector<std::int64_t>> shapes_;  // the labels' extents in each shape of slice
  int partial_sums_ = 0;
  std::size_t engine_bytes_ = 0;
};

EinsumExecutable::EinsumExecutable(std::shared_ptr<const NetworkPlan> plan,
                                   std::vector<EinsumOperand> inputs, EinsumOperand output,
                                   const Settings& settings, Precision precision,
                                   const std::stop_token& stop, std::vector<Conversion> conversions)
    : plan_(std::move(plan)),
      inputs_(std::move(inputs)),
      output_(std::move(output)),
      conversions_(std::move(conversions)),
      settings_(settings),
      precision_(precision),
      compute_(compute_type(plan_->dtype)) {
  Binder(*this, stop).run();
  const std::size_t capacity = capacity_of(settings.device);
  fits_ = fits_ && peak_bytes_ <= capacity;
  fits_with_output_ = fits_ && output_bytes() <= capacity - peak_bytes_;
}

EinsumExecutable::StepPlan EinsumExecutable::plan_step(Problem problem,
                                                       const std::array<Conversion, 4>& conversions,
                                                       DType dtype, const Settings& settings,
                                                       const std::stop_token& stop) {
  if (std::ranges::none_of(conversions, &Conversion::is_needed))
    return {.plain = cached_plan(std::move(problem), settings, stop)};
  return {.converting = plan_converting(std::move(problem), conversions, dtype, settings)};
}

const EinsumExecutable::StepPlan& EinsumExecutable::scaling() const {
  return scaling_.get([this] {
    const Axes axes = axes_of(plan_->network.output, output_.layout);
    Settings settings = settings_;
    settings.workspace_limit = 0;
    // The first factor is never read.
    return plan_step(make_problem({&axes, compute_}, {}, {&axes, output_.dtype}, compute_, true,
                                  plan_->network.extents),
                     {Conversion{}, {}, {}, conversion(output_index())}, plan_->dtype, settings);
  });
}

Problem EinsumExecutable::beside_output(int index) const {
  const Network& network = plan_->network;
  const EinsumOperand& other = operand(index);
  const Axes axes =
      axes_of(index < output_index() ? network.inputs[index] : network.output, other.layout);
  const Axes output = axes_of(network.output, output_.layout);
  Problem pair = make_problem({&axes, other.dtype}, {}, {&output, output_.dtype}, compute_, false,
                              network.extents);
  const std::array encodings{std::pair(A, conversion(index).encoding),
                             std::pair(D, conversion(output_index()).encoding)};
  if (encodings[0].second == Encoding::native && encodings[1].second == Encoding::native)
    return pair;
  for (const auto& [role, encoding] : encodings) {
    for (Mode& mode : pair.modes) mode.stride[role] *= stride_unit(pair.dtype[role], encoding);
    const DType dtype = std::exchange(pair.dtype[role], DType::u8);
    pair.modes.emplace_back(Mode{static_cast<std::int64_t>(size_of(dtype)), {}, bit(role)})
        .stride[role] = 1;
  }
  return pair;
}

void EinsumExecutable::refuse_memory(std::size_t output_bytes) const {
  const std::size_t capacity = capacity_of(settings_.device);
  const std::size_t needed = saturating_add(peak_bytes_, output_bytes);
  if (needed <= capacity) {
    fail("einsum: the plan takes about 10^", static_cast<std::int64_t>(plan_->log10_flops),
         " flops, with more in one step than can be counted in 64 bits");
  }
  fail<OutOfMemory>("einsum: the plan needs ", needed == SIZE_MAX ? "over " : "",
                    format_bytes(static_cast<double>(needed)), " but ", settings_.device, " has ",
                    format_bytes(static_cast<double>(capacity)),
                    output_bytes > capacity
                        ? ": the output alone is too large, and memory_limit cannot shrink that"
                        : ": set memory_limit to run it in slices");
}

std::vector<std::string> EinsumExecutable::engines() const {
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < std::min(steps_.size(), plan_->steps.size()); ++i)
    lines.push_back(steps_[i][0].ask([](auto& plan) { return plan.describe(); }));
  return lines;
}

double EinsumExecutable::estimated_seconds() const {
  return tracks_ ? tracks_->estimated_seconds() : estimated_seconds(plan_->num_slices);
}

double EinsumExecutable::estimated_seconds(std::int64_t slices) const {
  double seconds = 0;
  for (std::size_t i = 0; i < std::min(steps_.size(), plan_->steps.size()); ++i) {
    const std::int64_t runs = plan_->steps[i].per_slice ? slices : 1;
    seconds += steps_[i][0].ask([](auto& plan) { return plan.estimated_seconds(); }) *
               static_cast<double>(runs);
  }
  return seconds;
}

std::string EinsumExecutable::describe() const {
  return to_string(*plan_, engines(), peak_bytes_) + (tracks_ ? "\n  " + tracks_->describe() : "");
}

SearchThreads search_threads(int threads) {
  return {threads, [threads](int jobs, const std::function<void(int)>& job) {
            cpu::parallel_items(jobs, threads,
                                [&](std::int64_t item, int) { job(static_cast<int>(item)); });
          }};
}

}  // namespace einloom::detail
