#include "cpu/plan/plan.hpp"

#include <algorithm>
#include <stdexcept>

#include "cpu/gett/planner.hpp"

namespace einloom::detail::cpu {

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target) {
  return plan(problem, target, this_machine());
}

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target, const Machine& machine) {
  if (problem.combine && problem.fold) return gett::plan(problem, target, machine);
  std::vector<LaunchPtr> launches;
  if (launches.empty()) throw std::logic_error("plan: no CPU engine takes this problem");

  std::stable_sort(launches.begin(), launches.end(), [](const auto& left, const auto& right) {
    return left->estimated_seconds() < right->estimated_seconds();
  });
  if (target.search != Search::tuning) launches.resize(1);
  return launches;
}

}  // namespace einloom::detail::cpu
