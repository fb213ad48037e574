#include "cpu/chain/plan.hpp"

#include <algorithm>

#include "cpu/chain/engines.hpp"

namespace einloom::detail::cpu {
namespace {

// The second takes longer to plan, and gives up early against a good offer.
constexpr decltype(offer_blocked)* engines[] = {offer_interleaved, offer_blocked};

}  // namespace

ChainLaunches plan_chain(const Chain& chain, const Target& target, double seconds_to_beat) {
  return plan_chain(chain, target, seconds_to_beat, this_machine());
}

ChainLaunches plan_chain(const Chain& chain, const Target& target, double seconds_to_beat,
                         const Machine& machine) {
  Target bounded = target;
  bounded.workspace_limit = std::min(target.workspace_limit,
                                     target.threads * machine.tuning->chain.most_bytes_per_thread);
  ChainRequest request{chain, bounded, machine, seconds_to_beat};
  ChainLaunches offers;
  for (const auto offer : engines) {
    offer(request, offers);
    std::erase_if(offers, [&](const auto& launch) {
      return launch->workspace_bytes() > bounded.workspace_limit ||
             launch->estimated_seconds() > request.seconds_to_beat;
    });
    if (target.search == Search::tuning || offers.empty()) continue;
    offers = {std::ranges::min(offers, {}, &ChainLaunch::estimated_seconds)};
    request.seconds_to_beat = offers[0]->estimated_seconds();
  }
  return offers;
}

}  // namespace einloom::detail::cpu
