// What a bound einsum says of itself: its engines, its fused runs and its price.

#include "core/message.hpp"
#include "execution/executable.hpp"
#include "execution/tracks.hpp"

namespace einloom::detail {

std::vector<std::string> EinsumExecutable::engines() const {
  std::vector<std::string> lines(steps_.empty() ? 0 : plan_->steps.size());
  for (const BoundStep& step : steps_) {
    if (step.last < 0) continue;
    for (const int member : step.fused) lines[member] = concat("fused into #", step.last);
    lines[step.last] = step.plans[0].ask([](auto& plan) { return plan.describe(); });
  }
  return lines;
}

std::vector<std::vector<int>> EinsumExecutable::fused_runs() const {
  std::vector<std::vector<int>> runs;
  for (const BoundStep& step : steps_) {
    if (!step.fused.empty()) runs.push_back(step.fused);
  }
  return runs;
}

double EinsumExecutable::estimated_seconds() const {
  return tracks_ ? tracks_->estimated_seconds() : estimated_seconds(plan_->num_slices);
}

double EinsumExecutable::estimated_seconds(std::int64_t slices) const {
  double seconds = 0;
  for (const BoundStep& step : steps_) {
    if (step.last < 0) continue;
    const std::int64_t runs = plan_->steps[step.last].per_slice ? slices : 1;
    seconds += step.plans[0].ask([](auto& plan) { return plan.estimated_seconds(); }) *
               static_cast<double>(runs);
  }
  return seconds;
}

std::string EinsumExecutable::describe() const {
  return to_string(*plan_, engines(), peak_bytes_) + (tracks_ ? "\n  " + tracks_->describe() : "");
}

}  // namespace einloom::detail
