#include "cuda/plan/plan.hpp"

#include <algorithm>

#include "cuda/plan/engines.hpp"

namespace einloom::detail::cuda {
namespace {

/// The model may be wrong by this factor. A launch that it puts further behind is not timed.
constexpr double model_error = 8;
/// Each one more makes tuning slower, and is less likely to win.
constexpr std::size_t most_candidates = 6;

double seconds_of(const LaunchPtr& launch) { return launch->estimated_seconds(); }

}  // namespace

LaunchPtr fastest(const Launches& launches) { return std::ranges::min(launches, {}, seconds_of); }

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target) {
  const Chip chip = describe_chip(target.device.index);
  Launches launches = plan_map(problem, chip);
  for (const auto engine : {plan_cublas, plan_gett, plan_fold}) {
    const Launches more = engine(problem, chip, target.workspace_limit);
    launches.insert(launches.end(), more.begin(), more.end());
  }
  // There are few enough candidates for a quick search to weigh them all, as a patient one does.
  if (target.search != Search::tuning) return {fastest(launches)};

  std::ranges::sort(launches, {}, seconds_of);
  const double bound = model_error * seconds_of(launches.front());
  std::erase_if(launches, [bound](const LaunchPtr& launch) { return seconds_of(launch) > bound; });
  launches.resize(std::min(launches.size(), most_candidates));
  return launches;
}

}  // namespace einloom::detail::cuda
