#include "cpu/plan/plan.hpp"

#include "cpu/engines/map.hpp"
#include "cpu/engines/reduce.hpp"
#include "cpu/gett/planner.hpp"

namespace einloom::detail::cpu {

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target) {
  return plan(problem, target, this_machine());
}

std::vector<LaunchPtr> plan(const Problem& problem, const Target& target, const Machine& machine) {
  if (problem.combine && problem.fold) return gett::plan(problem, target, machine);
  std::vector<LaunchPtr> launches;
  (problem.fold ? plan_reduce : plan_map)(problem, target, machine, launches);
  return launches;
}

}  // namespace einloom::detail::cpu
