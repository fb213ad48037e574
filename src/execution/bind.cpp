// From a network plan and its operands' descriptions to a launch for each step, or for each
// fused run of them.

#include <algorithm>
#include <ranges>
#include <utility>

#include "backend/backend.hpp"
#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "einsum/layouts.hpp"
#include "execution/executable.hpp"
#include "execution/fusion.hpp"
#include "execution/symmetric.hpp"
#include "execution/tracks.hpp"
#include "execution/twin_operands.hpp"
#include "problem/formula.hpp"
#include "problem/twins.hpp"

namespace einloom::detail {
namespace {

/// An operand of a step, and where it is.
struct PlacedFactor {
  Factor factor;
  Conversion conversion;
  Place place;
};

}  // namespace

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

    partial_sums_ = plan_.partial_sums(self_.output_.dtype);
    reserve_memory(plan_.arena_bytes);
    self_.fits_ = is_countable();
    if (!self_.fits_) return check_limits();
    tensors_.reserve(network_.operands() + plan_.steps.size());
    for (int i = 0; i < network_.operands(); ++i) {
      tensors_.push_back(axes_of(network_.inputs[i], self_.inputs_[i].layout));
    }
    if (plan_.steps.size() > 1 || partial_sums_ > 0) {
      choose_layouts(plan_, output_axes_, tensors_);
    }
    choose_types();
    cut_into_slices();
    if (self_.conversions_.empty())
      symmetries_ = symmetries_of_steps(plan_, self_.inputs_, self_.symmetries_);
    const bool fuses = may_fuse();
    if ((network_.operands() > 2 || fuses) && self_.conversions_.empty() && backend_.uses_symmetry)
      twins_ = find_twin_operands(plan_, self_.inputs_, tensors_);
    if (fuses) fuse_steps();
    check_limits();
    if (!settings_.device.is_cpu()) leave_room_on_device();
    bind_steps();

    if (engine_bytes_ > 0) self_.peak_bytes_ = self_.engine_offset_ + engine_bytes_;
    if (self_.first_in_output_) {
      self_.stand_in_offset_ = round_up(self_.peak_bytes_, workspace_alignment);
      self_.peak_bytes_ = self_.stand_in_offset_ + self_.output_bytes();
    }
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

  std::size_t limit() const {
    return std::min(plan_.memory_limit.value_or(SIZE_MAX), self_.settings_.workspace_limit);
  }

  /// For an arena and the partial sums. The engines get what that leaves, less the `stand_in`.
  void reserve_memory(std::size_t arena_bytes, std::size_t stand_in = 0) {
    arena_bytes_ = arena_bytes;
    const std::size_t sums = saturating_mul(plan_.bytes_of(plan_.steps.back()), partial_sums_);
    const std::size_t bytes = self_.peak_bytes_ = saturating_add(arena_bytes, sums);
    self_.engine_offset_ = bytes > most_addressable ? bytes : round_up(bytes, workspace_alignment);
    if (limit() != SIZE_MAX)
      settings_.workspace_limit = limit() - std::min(limit(), self_.engine_offset_ + stand_in);
  }

  void check_limits() const {
    const std::size_t bytes = self_.peak_bytes_, limit = plan_.memory_limit.value_or(SIZE_MAX);
    // A plan for integers has no room for the sum that a wider output needs, but still serves one.
    if (bytes > limit && !self_.conversion(self_.output_index()).casts) {
      fail("einsum: summing slices for an output of ", self_.output_.dtype, " takes ", bytes,
           " bytes, above the memory_limit of ", limit, ": plan for that type");
    }
    if (bytes > self_.settings_.workspace_limit) {
      fail("einsum: the intermediates take ", bytes,
           " bytes, above the workspace_limit: slice them with memory_limit");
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
      loop_.jumps.push_back(
          slices.jumps([&](LabelId label) { return stride_along(axes, label) * unit; }));
    }
  }

  int last_step() const { return static_cast<int>(plan_.steps.size()) - 1; }

  /// A wider output takes the sums of a half-precision network unrounded.
  Precision precision_of_steps() const {
    const bool ends_in_halves = is_small_float(plan_.dtype) && is_small_float(self_.output_.dtype);
    return ends_in_halves ? precision_between_halves(backend_, self_.precision_) : self_.precision_;
  }

  /// d = sum(a * b). With `merges`, d is the output or a sum that slices add into.
  struct Product {
    PlacedFactor a, b, d;
    DType compute;
    bool merges;
    const SymmetryGroup* symmetry = nullptr;
  };

  Product product_of(int index) const {
    const NetworkStep& step = plan_.steps[index];
    return {placed(step.left),
            placed(step.right),
            placed(network_.operands() + index),
            index == last_step() ? self_.compute_ : step_types_[index].compute,
            index == last_step(),
            symmetries_.empty() ? nullptr : &symmetries_[index]};
  }

  /// Null unless declared symmetries make the product quicker than its `dense` plan.
  LaunchPtr use_symmetry(const Product& product, std::size_t shape, const PlanPtr& dense) const {
    if (product.symmetry == nullptr) return nullptr;
    return plan_symmetric(*product.symmetry,
                          {product.a.factor, product.b.factor, {}, product.d.factor},
                          shapes_[shape], dense);
  }

  Problem problem_of(const Product& product, std::size_t shape,
                     const TwinOperands& pair = {}) const {
    Problem problem = make_problem(product.a.factor, product.b.factor, product.d.factor,
                                   product.compute, product.merges, shapes_[shape], pair.twins);
    problem.precision = precision_of_steps();
    problem.symmetry = pair.symmetry;
    return problem;
  }

  Variants plan_each_shape(const Product& product, const TwinOperands& pair = {}) {
    check_stop(stop_);
    Variants plans;
    plans.reserve(shapes_.size());
    for (std::size_t shape = 0; shape < shapes_.size(); ++shape) {
      plans.push_back(
          plan_step(problem_of(product, shape, pair),
                    {product.a.conversion, product.b.conversion, {}, product.d.conversion},
                    plan_.dtype, settings_, stop_));
      if (LaunchPtr quicker = use_symmetry(product, shape, plans.back().plain))
        plans.back() = {.special = std::move(quicker)};
    }
    allow_for(plans);
    return plans;
  }

  void allow_for(const Variants& plans) {
    for (const StepPlan& each : plans)
      engine_bytes_ =
          std::max(engine_bytes_, each.ask([](auto& it) { return it.workspace_bytes(); }));
  }

  static Place in_arena(std::size_t offset) {
    return {Place::scratch, static_cast<std::int64_t>(offset)};
  }

  PlacedFactor placed(int tensor) const {
    if (tensor < 0) return {};
    const int step = tensor - network_.operands();
    if (step == last_step()) return sum(0);
    if (step < 0) {
      const EinsumOperand& input = self_.inputs_[tensor];
      return {{&tensors_[tensor], input.dtype, input.op}, self_.conversion(tensor), {tensor}};
    }
    const bool is_fused = !fusion_.runs.empty();
    return {.factor = {&tensors_[tensor], step_types_[step].result},
            .place = is_fused && fusion_.is_in_output[step]
                         ? Place{self_.output_index()}
                         : in_arena(is_fused ? fusion_.offsets[step] : plan_.steps[step].offset)};
  }

  /// The partial sums lie behind the arena. The level after them is the output.
  PlacedFactor sum(int level) const {
    if (level < partial_sums_) {
      return {.factor = {&tensors_.back(), self_.compute_},
              .place = in_arena(arena_bytes_ + level * plan_.bytes_of(plan_.steps.back()))};
    }
    const int output = self_.output_index();
    return {{&output_axes_, self_.output_.dtype}, self_.conversion(output), {output}};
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

  void choose_types() {
    const std::vector<bool> is_rounded = find_rounded_results();
    step_types_.reserve(last_step());
    for (int i = 0; i < last_step(); ++i) {
      // In a complex network, what is made of real operands alone stays real.
      const auto is_real = [&](int tensor) {
        const auto [x, conversion, place] = placed(tensor);
        return x.axes == nullptr ||
               (!is_complex(x.dtype) && x.op == Op::identity && !conversion.casts);
      };
      const DType compute = is_real(plan_.steps[i].left) && is_real(plan_.steps[i].right)
                                ? real_type(self_.compute_)
                                : self_.compute_;
      step_types_.push_back({compute, is_rounded[i] ? DType::bf16 : compute});
    }
  }

  bool may_fuse() const {
    const bool is_free =
        settings_.algorithm == Algorithm::automatic || settings_.algorithm == Algorithm::patient;
    if (backend_.plan_chain == nullptr || !is_free || settings_.workspace == Workspace::min ||
        !may_gain_by_fusion(plan_))
      return false;
    const std::size_t capacity = capacity_of(settings_.device);
    return self_.peak_bytes_ <= capacity || !is_runaway(plan_, self_.inputs_, capacity);
  }

  // A fused step could not convert its operands, or use a symmetry that only it knows of.
  double seconds_if_fusable(int index) const {
    check_stop(stop_);
    const Product product = product_of(index);
    for (const PlacedFactor* operand : {&product.a, &product.b, &product.d}) {
      if (operand->conversion.is_needed()) return 0;
    }
    Problem problem = problem_of(product, 0);
    if (network_.operands() == 2 && twins_.empty() && with_one_factor_twice(problem)) return 0;
    const PlanPtr dense = cached_plan(std::move(problem), settings_, stop_);
    return use_symmetry(product, 0, dense) ? 0 : dense->estimated_seconds();
  }

  void fuse_steps() {
    // If the intermediates exceed the limit, it may be met without them.
    const std::size_t room = self_.peak_bytes_ > limit() ? limit() : settings_.workspace_limit;
    FusionProblem problem{
        .plan = plan_,
        .shapes = shapes_,
        .seconds_of = [this](int step) { return seconds_if_fusable(step); },
        .twins = twins_,
        .may_work_in_output = plan_.sliced.empty() && self_.output_.dtype == self_.compute_ &&
                              output_axes_ == dense(output_axes_, network_.extents),
        .output_bytes = self_.output_bytes(),
        .precision = precision_of_steps(),
        .target = {settings_.device, settings_.threads, room}};
    problem.tensors.reserve(network_.operands() + plan_.steps.size());
    for (int i = 0; i <= network_.operands() + last_step(); ++i) {
      const Factor factor = placed(i).factor;
      problem.tensors.push_back({*factor.axes, factor.dtype, factor.op});
    }
    Fusion fusion = fuse(std::move(problem), *backend_.plan_chain);
    if (fusion.runs.empty()) return;

    reserve_memory(fusion.arena_bytes,
                   fusion.works_in_output() ? self_.output_bytes() + workspace_alignment : 0);
    const auto is_too_large = [&](const ChainLaunches& launches) {
      return std::ranges::max(launches, {}, &ChainLaunch::workspace_bytes)->workspace_bytes() >
             settings_.workspace_limit;
    };
    for (const FusedRun& run : fusion.runs) {
      if (is_too_large(run.launches) || std::ranges::any_of(run.symmetric, is_too_large))
        return reserve_memory(plan_.arena_bytes);
    }
    for (int i = network_.operands(); i < network_.operands() + last_step(); ++i)
      tensors_[i] = std::move(fusion.tensors[i].axes);
    fusion_ = std::move(fusion);
  }

  void add_step(const Product& product, BoundStep step) {
    const Place result = product.d.place;
    const bool is_output = result.buffer == self_.output_index();
    if (is_output && !product.merges && !self_.first_in_output_)
      self_.first_in_output_ = self_.steps_.size();
    loop_.steps.push_back(
        {.place = {product.a.place, product.b.place, product.merges ? result : Place{}, result},
         .scaling = is_output && product.merges ? Scaling::callers : Scaling::none});
    self_.steps_.push_back(std::move(step));
  }

  Variants variants_of(const ChainLaunches& launches) {
    Variants plans;
    plans.reserve(launches.size());
    for (const auto& launch : launches) plans.push_back({.fused = launch});
    allow_for(plans);
    return plans;
  }

  void add_run(const FusedRun& run) {
    BoundStep step{
        .plans = variants_of(run.launches), .last = run.steps.back(), .fused = run.steps};
    for (const int tensor : run.inputs) step.inputs.push_back(placed(tensor).place);
    const Product root = product_of(step.last);
    add_step({.d = root.d, .merges = root.merges}, std::move(step));
  }

  void bind_steps() {
    std::vector<const FusedRun*> run_of(fusion_.runs.empty() ? 0 : plan_.steps.size());
    for (const FusedRun& run : fusion_.runs) {
      for (const int step : run.steps) run_of[step] = &run;
    }
    self_.steps_.reserve(plan_.steps.size() + partial_sums_);
    loop_.steps.reserve(plan_.steps.size() + partial_sums_);
    for (int i = 0; i <= last_step(); ++i) {
      if (const FusedRun* run = run_of.empty() ? nullptr : run_of[i]) {
        if (i != run->steps.back()) continue;
        add_run(*run);
      } else {
        const Product product = product_of(i);
        add_step(product, {plan_each_shape(product), i});
      }
      if (i < last_step() && !plan_.steps[i].per_slice) loop_.steps.back().depends_on = CutSet{0};
    }
    const FusedRun* const last_run = run_of.empty() ? nullptr : run_of.back();
    for (std::size_t i = 0; i < twins_.size() && (last_run != nullptr || network_.operands() > 2);
         ++i) {
      self_.symmetric_steps_.push_back({twins_[i].first, twins_[i].second,
                                        last_run != nullptr
                                            ? variants_of(last_run->symmetric[i])
                                            : plan_each_shape(product_of(last_step()), twins_[i])});
    }
    for (int level = 0; level < partial_sums_; ++level) {
      loop_.begin_stage();
      const Product product{sum(level), {}, sum(level + 1), self_.compute_, true};
      add_step(product, {plan_each_shape(product)});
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
  struct StepTypes {
    DType compute, result;
  };
  std::vector<StepTypes> step_types_;
  std::vector<TwinOperands> twins_;
  std::vector<SymmetryGroup> symmetries_;  // by step, if any input declares one
  Fusion fusion_;
  std::vector<std::vector<std::int64_t>> shapes_;  // the labels' extents in each shape of slice
  int partial_sums_ = 0;
  std::size_t arena_bytes_ = 0, engine_bytes_ = 0;
};

EinsumExecutable::EinsumExecutable(std::shared_ptr<const NetworkPlan> plan,
                                   std::vector<EinsumOperand> inputs, EinsumOperand output,
                                   const Settings& settings, Precision precision,
                                   const std::stop_token& stop, std::vector<Conversion> conversions,
                                   std::vector<Permutations> symmetries)
    : plan_(std::move(plan)),
      inputs_(std::move(inputs)),
      output_(std::move(output)),
      conversions_(std::move(conversions)),
      symmetries_(std::move(symmetries)),
      settings_(settings),
      precision_(precision),
      compute_(compute_type(plan_->dtype)) {
  Binder(*this, stop).run();
  const std::size_t capacity = capacity_of(settings.device);
  fits_ = fits_ && peak_bytes_ <= capacity;
  fits_with_output_ = fits_ && output_bytes() <= capacity - peak_bytes_;
}

}  // namespace einloom::detail
