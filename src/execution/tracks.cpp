#include "execution/tracks.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <optional>
#include <utility>

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "cpu/runtime/threads.hpp"
#include "einsum/layouts.hpp"

namespace einloom::detail {
namespace {

// Threads share a longer step well enough. And fewer slices, or a shorter run, would not repay
// planning every step again.
constexpr double longest_small_step = 50e-6, least_seconds = 200e-6;
constexpr std::int64_t least_slices = 8;
// A copy of the output may take this fraction of a track's memory.
constexpr std::size_t copy_share = 4;

std::size_t bytes_of_copy(const EinsumOperand& copy) {
  return round_up<std::size_t>(copy.layout.size() * size_of(copy.dtype), workspace_alignment);
}

bool has_small_steps(const EinsumExecutable& whole) {
  const NetworkPlan& plan = whole.plan();
  const double steps =
      1.0 * plan.num_slices * std::ranges::count(plan.steps, true, &NetworkStep::per_slice);
  const double seconds = whole.estimated_seconds();
  return plan.num_slices >= least_slices && seconds >= least_seconds &&
         seconds <= steps * longest_small_step;
}

// out = s * the sum of the copies + c * out.
PlanPtr plan_sum(const EinsumExecutable& whole, const EinsumOperand& copy, int count) {
  const Network& network = whole.plan().network;
  const Axes from = axes_of(network.output, copy.layout),
             to = axes_of(network.output, whole.output().layout);
  Problem sum = make_problem({&from, copy.dtype}, {}, {&to, whole.output().dtype}, copy.dtype, true,
                             network.extents);
  sum.fold = BinaryOp::add;
  sum.modes.push_back(
      {count, {static_cast<std::int64_t>(bytes_of_copy(copy) / size_of(copy.dtype))}, bit(A)});
  Settings settings = whole.settings();
  settings.workspace_limit = 0;
  return cached_plan(std::move(sum), settings);
}

// Null if the network cannot be cut finely enough for so many.
std::shared_ptr<const Tracks> plan_tracks(const EinsumExecutable& whole, int count,
                                          const std::stop_token& stop) {
  const NetworkPlan& plan = whole.plan();
  const std::size_t limit =
      std::min(plan.memory_limit.value_or(SIZE_MAX), whole.settings().workspace_limit);
  std::size_t room = limit / count / workspace_alignment * workspace_alignment;
  const EinsumOperand copy(compute_type(plan.dtype), Layout(plan.network.output_shape()));
  const bool has_copies =
      static_cast<std::size_t>(copy.layout.size()) <= room / copy_share / size_of(copy.dtype) &&
      room > bytes_of_copy(copy);
  if (has_copies) room -= bytes_of_copy(copy);
  const EinsumOperand& output = has_copies ? copy : whole.output();
  // Scaling a coarser output first would round it twice.
  if (output.dtype != copy.dtype) return nullptr;

  std::optional<NetworkPlan> finer = slice_finer(plan, room, copy.dtype, stop);
  if (!finer || finer->num_slices / (has_copies ? 1 : finer->slices_per_sum()) < count)
    return nullptr;
  Settings settings = whole.settings();
  settings.threads = 1;
  return std::make_shared<const Tracks>(
      count,
      std::make_unique<const EinsumExecutable>(
          std::make_shared<const NetworkPlan>(std::move(*finer)), whole.inputs(), output, settings,
          whole.precision(), stop, std::vector<Conversion>(), whole.symmetries()),
      has_copies ? plan_sum(whole, copy, count) : nullptr);
}

}  // namespace

std::shared_ptr<const Tracks> Tracks::plan(const EinsumExecutable& whole,
                                           const std::stop_token& stop) {
  if (whole.settings().threads == 1 || !has_small_steps(whole)) return nullptr;
  std::shared_ptr<const Tracks> best;
  double seconds = whole.estimated_seconds();
  // More tracks have finer slices, which repeat more work.
  for (int count = whole.settings().threads; count > 1; count /= 2) {
    std::shared_ptr<const Tracks> tracks = plan_tracks(whole, count, stop);
    if (tracks != nullptr && tracks->estimated_seconds() < seconds) {
      seconds = tracks->estimated_seconds();
      best = std::move(tracks);
    } else if (best != nullptr) {
      break;
    }
  }
  return best;
}

Tracks::Tracks(int count, std::unique_ptr<const EinsumExecutable> track, PlanPtr sum)
    : count_(count),
      track_(std::move(track)),
      sum_(std::move(sum)),
      copy_bytes_(sum_ != nullptr ? bytes_of_copy(track_->output()) : 0),
      track_bytes_(round_up(track_->peak_bytes(), workspace_alignment)) {}

// The ranges are fixed, so that the terms of each sum come in the same order on every run.
SliceRange Tracks::slices_of(int track) const {
  const NetworkPlan& plan = track_->plan();
  const std::int64_t unit = adds_to_output() ? plan.slices_per_sum() : 1;
  const auto begin = [&](int i) { return share_begin(plan.num_slices / unit, count_, i) * unit; };
  return {begin(track), begin(track + 1)};
}

void Tracks::run(const EinsumCall& call, std::byte* workspace, Monitor& monitor) const {
  std::atomic<double> done = 0;
  Interrupt listener(call.stop, [&] { monitor.report(done); });
  cpu::parallel(count_, [&](int track) {
    auto report = [&, before = 0.0](double fraction) mutable {
      done += (fraction - std::exchange(before, fraction)) / count_;
      listener.poll();  // which reports on the caller's thread, and stops the others if that throws
    };
    const Progress progress = std::ref(report);
    const SliceRange slices = slices_of(track);
    track_->run({.inputs = call.inputs,
                 .output = adds_to_output() ? call.output : workspace + track * copy_bytes_,
                 .alpha = adds_to_output() ? call.alpha : 1,
                 .beta = adds_to_output() ? 1 : 0,
                 .slices = std::span(&slices, 1),
                 .workspace = workspace + count_ * copy_bytes_ + track * track_bytes_,
                 .progress = call.progress != nullptr ? &progress : nullptr,
                 .stop = call.stop});
  });
  if (sum_ != nullptr)
    sum_->run({.a = workspace,
               .c = call.output,
               .d = call.output,
               .scalars = {.s = call.alpha, .c = call.beta}});
}

double Tracks::estimated_seconds() const {
  const SliceRange longest = slices_of(count_ - 1);
  return track_->estimated_seconds(longest.end - longest.begin) +
         (sum_ != nullptr ? sum_->estimated_seconds() : 0);
}

std::string Tracks::describe() const {
  return concat("side by side: ", track_->plan().num_slices, " finer slices on ", count_,
                " threads");
}

}  // namespace einloom::detail
