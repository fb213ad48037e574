#include "cpu/plan/plan.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/common/engines.hpp"
#include "problem/sequence.hpp"

namespace einloom::detail::cpu {
namespace {

std::size_t most_workspace(int threads, const Machine& machine) {
  const Tuning& tuning = *machine.tuning;
  return static_cast<std::size_t>(threads * tuning.most_bytes_per_thread +
                                  std::min(threads, machine.domains) * tuning.l3_workspace *
                                      machine.l3.bytes);
}

// The first engine that takes a Problem always has a launch for it, whatever the arguments.
constexpr Engine<Machine> engines[] = {
    {"map", map_takes, offer_map},          {"transpose", transpose_takes, offer_transpose},
    {"reduce", reduce_takes, offer_reduce}, {"gett", gett_takes, offer_gett},
    {"panel", panel_takes, offer_panel},    {"ttgt", ttgt_takes, offer_ttgt},
};

// Only these make a symmetry exact.
constexpr Engine<Machine> symmetric_engines[] = {
    {"mirror", mirror_takes, offer_mirror},
    {"panel", panel_takes, offer_panel},
};

}  // namespace

Launches plan(const Problem& problem, const Target& target) {
  return plan(problem, target, this_machine());
}

Launches plan(const Problem& problem, const Target& target, const Machine& machine) {
  Target bounded = target;
  bounded.workspace_limit =
      std::min(target.workspace_limit, most_workspace(target.threads, machine));
  if (problem.symmetry != Symmetry::none)
    return choose<Machine>(symmetric_engines, problem, bounded, machine);
  return choose<Machine>(engines, problem, bounded, machine);
}

LaunchPtr plan_program(const Program& program, const Target& target, const Machine& machine) {
  std::vector<LaunchPtr> launches;
  launches.reserve(program.steps.size());
  for (const Step& step : program.steps) launches.push_back(plan(step.problem, target, machine)[0]);
  return sequence(program, std::move(launches));
}

}  // namespace einloom::detail::cpu
