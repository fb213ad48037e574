#include "cuda/plan/plan.hpp"

#include <algorithm>

#include "cuda/plan/engines.hpp"

namespace einloom::detail::cuda {
namespace {

// Those that are slow to plan come last, and give up if they cannot win.
constexpr Engine<Chip> table[] = {
    {"map", map_takes, offer_map},          {"cublas", cublas_takes, offer_cublas},
    {"reduce", reduce_takes, offer_reduce}, {"mma", mma_takes, offer_mma},
    {"gett", gett_takes, offer_gett},       {"pieces", pieces_takes, offer_pieces},
};

/// The model may be wrong by this factor. A launch that it puts further behind is not timed.
constexpr double model_error = 8;
/// Each one more makes tuning slower, and is less likely to win.
constexpr std::size_t most_candidates = 6;

}  // namespace

std::span<const Engine<Chip>> engines() { return table; }

LaunchPtr plan_step(const Problem& problem, const Chip& chip) {
  return choose(engines(), problem, {.device = Device::cuda(chip.index), .workspace_limit = 0},
                chip)
      .front();
}

// There are few enough offers for a quick search to weigh them all, as a patient one does.
std::vector<LaunchPtr> plan(const Problem& problem, const Target& target) {
  Launches launches = choose(engines(), problem, target, describe_chip(target.device.index));
  const double bound = model_error * launches.front()->estimated_seconds();
  std::erase_if(launches,
                [bound](const LaunchPtr& launch) { return launch->estimated_seconds() > bound; });
  launches.resize(std::min(launches.size(), most_candidates));
  return launches;
}

}  // namespace einloom::detail::cuda
