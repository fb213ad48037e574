#include "support/check_planner.hpp"

#include <algorithm>
#include <vector>

#include "core/checked.hpp"
#include "core/message.hpp"
#include "problem/formula.hpp"
#include "problem/sequence.hpp"
#include "support/workbench.hpp"

namespace einloom::test {

using namespace detail;

Problem problem_of(const Case& problem) {
  return bind(Formula{
      .name = "case",
      .operands = {problem.operand(A), problem.operand(B), problem.operand(C), problem.operand(D)},
      .combine = problem.combine,
      .fold = problem.fold,
      .merge = problem.merge,
      .converts = problem.family == Family::permutation,
      .precision = problem.precision});
}

std::string check_planner(const std::function<Planner>& planner, const Case& problem,
                          const Target& target, Lowering lowering) {
  const Program program = problem.scale_s.is_zero() ? lower_without_product(problem_of(problem))
                                                    : lower(problem_of(problem), lowering);
  std::vector<std::vector<LaunchPtr>> choices;
  std::size_t variants = 1;
  std::string steps;
  for (const Step& step : program.steps) {
    steps += concat("\n  step ", step.problem);
    choices.push_back(planner(step.problem, target));
    if (choices.back().empty()) return {};
    variants = std::max(variants, choices.back().size());
    for (const LaunchPtr& launch : choices.back()) {
      if (launch->workspace_bytes() > target.workspace_limit) {
        return concat(launch->describe(), " passes the workspace limit", steps);
      }
    }
  }

  Workbench bench(problem);
  for (std::size_t variant = 0; variant < variants; ++variant) {
    std::vector<LaunchPtr> launches;
    launches.reserve(choices.size());
    for (const auto& choice : choices) launches.push_back(choice[variant % choice.size()]);
    const LaunchPtr launch = sequence(program, launches);
    const GuardedBuffer workspace(round_up(launch->workspace_bytes(), workspace_alignment));
    launch->run({.a = bench.origin(A),
                 .b = bench.origin(B),
                 .c = bench.origin(C),
                 .d = bench.origin(D),
                 .scalars = {problem.scale_a, problem.scale_b, problem.scale_s, problem.scale_c},
                 .workspace = workspace.data()});
    if (const std::string fault = bench.verify(); !fault.empty()) {
      return concat(fault, steps, "\n  launch ", launch->describe());
    }
  }
  return {};
}

}  // namespace einloom::test
