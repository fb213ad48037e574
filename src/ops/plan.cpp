#include "ops/plan.hpp"

#include <cstdint>
#include <utility>

#include "backend/backend.hpp"
#include "core/dtypes.hpp"
#include "memory/cache.hpp"
#include "ops/lru_cache.hpp"
#include "problem/hasher.hpp"
#include "problem/program.hpp"
#include "problem/twins.hpp"

namespace einloom::detail {

Plan::Plan(Problem problem, const Settings& settings, const std::stop_token& stop)
    : problem_(std::move(problem)), settings_(settings), tuner_(problem_, settings, stop) {
  for (const Role role : {A, B, C, D}) {
    footprints_[role] = detail::footprint(problem_, role);
    if ((role == C || !problem_.fold) && matches_output(problem_, role))
      may_be_output_ |= bit(role);
  }
}

const Launch& Plan::without_product() const {
  return *without_product_.get([this] { return plan_without_product(problem_, settings_); });
}

const Plan* Plan::of_one_factor() const {
  // A real product of two numbers is the same in either order, so with no sum it is exact as it is.
  if (!problem_.combine || (!problem_.fold && !is_complex(problem_.compute))) return nullptr;
  const auto make = [this]() -> std::unique_ptr<const Plan> {
    std::optional<Problem> symmetric = with_one_factor_twice(problem_);
    if (!symmetric || !backend_of(settings_.device.type).uses_symmetry) return nullptr;
    Settings settings = settings_;
    settings.workspace_limit = workspace_bytes();  // which callers have already been told
    settings.autotune = Autotune::none;
    return std::make_unique<const Plan>(std::move(*symmetric), settings);
  };
  return of_one_factor_.get(make).get();
}

std::optional<Role> Plan::find_overlap(const Arguments& arguments) const {
  const std::array inputs{arguments.a, arguments.b, arguments.c};
  for (const Role role : {A, B, C}) {
    if (inputs[role] == nullptr) continue;
    const std::int64_t distance = byte_distance(inputs[role], arguments.d);
    if (are_apart(footprints_[role], footprints_[D], distance) ||
        (distance == 0 && (may_be_output_ & bit(role)) != 0))
      continue;
    if (is_used(role, arguments.scalars) && may_overlap_output(problem_, role, distance))
      return role;
  }
  return std::nullopt;
}

void Plan::run_pooled(const Arguments& arguments, const Stream& stream, bool may_wait) const {
  if (find_overlap(arguments)) {
    run_detour(arguments, stream);
  } else if (workspace_bytes() == 0) {
    run(arguments, may_wait);
  } else {
    const StoragePtr workspace = rent_bytes(settings_.device, workspace_bytes(), stream);
    Arguments complete = arguments;
    complete.workspace = workspace->data;
    run(complete, may_wait);
  }
}

void Plan::run_detour(const Arguments& arguments, const Stream& stream) const {
  const Detour& detour = detour_.get([this] {
    Problem dense = problem_;
    const auto elements = static_cast<std::size_t>(make_dense(dense, D));
    Settings settings = settings_;
    settings.autotune = Autotune::none;
    auto compute = std::make_unique<const Plan>(dense, settings);
    auto copy = std::make_unique<const Plan>(copy_of_output(dense, problem_), settings);
    return Detour{std::move(compute), std::move(copy), elements * size_of(dense.dtype[D])};
  });
  const StoragePtr temporary = rent_bytes(settings_.device, detour.bytes, stream);
  Arguments redirected = arguments;
  redirected.d = temporary->data;
  detour.compute->run_pooled(redirected, stream);
  detour.copy->run_pooled({.a = temporary->data, .d = arguments.d, .stream = arguments.stream},
                          stream);
}

// The instruction set is not in the key, because a process keeps the one it starts with.
PlanPtr cached_plan(Problem problem, const Settings& settings, const std::stop_token& stop) {
  Hasher hasher;
  hasher.add(hash(problem), settings.device.type, settings.device.index, settings.threads,
             settings.algorithm, settings.workspace, settings.workspace_limit, settings.autotune);
  auto& cache = LruCache<Plan, plan_cache_capacity>::instance();
  PlanPtr plan = cache.find(hasher.value());
  if (plan == nullptr || plan->problem() != problem || plan->settings() != settings) {
    plan = std::make_shared<const Plan>(std::move(problem), settings, stop);
    cache.insert(hasher.value(), plan);
  }
  return plan;
}

}  // namespace einloom::detail
