// An outer product is a contraction whose sum has one term. Register tiles reuse both factors, and
// so do not mind short rows or a transposed factor as the map engine does.

#include "cpu/engines/outer.hpp"

#include <algorithm>
#include <utility>

#include "core/dtypes.hpp"
#include "cpu/gett/planner.hpp"

namespace einloom::detail::cpu {
namespace {

// Each factor lacks a mode of the other's, so neither can be D itself.
bool is_outer_product(const Problem& problem) {
  const auto has_own_mode = [&](Role role, Role other) {
    return std::ranges::any_of(problem.modes,
                               [&](const Mode& mode) { return mode.in(role) && !mode.in(other); });
  };
  return problem.combine == Op::mul && problem.merge.value_or(Op::add) == Op::add &&
         is_floating(problem.compute) && has_own_mode(A, B) && has_own_mode(B, A);
}

class OuterProduct final : public Launch {
 public:
  OuterProduct(LaunchPtr tiles, LaunchPtr map) : tiles_(std::move(tiles)), map_(std::move(map)) {}

  void run(const Arguments& arguments) const override {
    const Scalars& scalars = arguments.scalars;
    const bool is_plain = scalars.a.is_one() && scalars.b.is_one() && !scalars.s.is_zero();
    (is_plain ? tiles_ : map_)->run(arguments);
  }

  std::size_t workspace_bytes() const override { return tiles_->workspace_bytes(); }
  double estimated_seconds() const override { return tiles_->estimated_seconds(); }
  std::string describe() const override { return tiles_->describe(); }

 private:
  LaunchPtr tiles_, map_;
};

}  // namespace

std::vector<LaunchPtr> plan_outer_product(const Problem& problem, const Target& target,
                                          const Machine& machine, const LaunchPtr& map) {
  if (!is_outer_product(problem)) return {};
  std::vector<LaunchPtr> launches = gett::plan(problem, target, machine);
  for (LaunchPtr& launch : launches) launch = std::make_shared<OuterProduct>(launch, map);
  return launches;
}

}  // namespace einloom::detail::cpu
