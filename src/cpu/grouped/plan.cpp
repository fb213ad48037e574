#include "cpu/grouped/plan.hpp"

#include <algorithm>

#include "cpu/grouped/engines.hpp"

namespace einloom::detail::cpu {
namespace {

constexpr GroupOffer* engines[] = {offer_joined, offer_pairwise};

}  // namespace

GroupLaunches plan_group(const GroupPtr& group, const Target& target) {
  return plan_group(group, target, this_machine());
}

GroupLaunches plan_group(const GroupPtr& group, const Target& target, const Machine& machine) {
  GroupLaunches offers;
  for (const auto offer : engines) offer(group, target, machine, offers);
  if (target.search == Search::tuning || offers.size() < 2) return offers;
  return {std::ranges::min(offers, {}, &GroupLaunch::estimated_seconds)};
}

}  // namespace einloom::detail::cpu
