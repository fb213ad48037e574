#include "cpu/plan/plan.hpp"

#include <algorithm>

#include "cpu/engines/map.hpp"
#include "cpu/engines/reduce.hpp"
#include "cpu/engines/relay.hpp"
#include "cpu/gett/planner.hpp"

namespace einloom::detail::cpu {
namespace {

// Planning a relay takes some tens of microseconds, so only longer work is worth the try.
constexpr double least_relay_seconds = 200e-6;

std::vector<LaunchPtr> plan_contraction(const Problem& problem, const Target& target,
                                        const Machine& machine) {
  std::vector<LaunchPtr> launches = gett::plan(problem, target, machine);
  const auto seconds = [](const LaunchPtr& launch) { return launch->estimated_seconds(); };
  if (target.search != Search::quick || seconds(launches[0]) >= least_relay_seconds) {
    Target for_parts = target;
    for_parts.search = std::min(target.search, Search::patient);
    if (const LaunchPtr relay = plan_relay(problem, for_parts, machine)) {
      launches.insert(seconds(relay) < seconds(launches[0]) ? launches.begin() : launches.end(),
                      relay);
    }
  }
  if (target.search != Search::tuning) launches.resize(1);
  return launches;
}

}  // namespace

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target) {
  return plan(problem, target, this_machine());
}

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target, const Machine& machine) {
  if (problem.combine && problem.fold) return plan_contraction(problem, target, machine);
  std::vector<LaunchPtr> launches;
  (problem.fold ? plan_reduce : plan_map)(problem, target, machine, launches);
  return launches;
}

}  // namespace einloom::detail::cpu
