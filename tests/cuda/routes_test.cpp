// Which engines get large half-precision work, planned for the emulator's H100. Nothing is run.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <einloom/einloom.hpp>

#include "ops/plan.hpp"
#include "support/case.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using enum DType;
using Extents = std::map<char, std::int64_t>;

PlanPtr plan_of(const Case& problem, Algorithm algorithm = Algorithm::automatic) {
  return cached_plan(problem_of(problem), {.device = Device::cuda(), .algorithm = algorithm});
}

Case contraction(std::string_view equation, const Extents& extents, DType dtype) {
  return dense_case(Family::contraction, equation, extents, dtype);
}

TEST(Routes, TransposeMoreThanTwoGibibytesOnALargeGpu) {
  const PlanPtr plan = plan_of(
      contraction("akb,ck->abc", {{'a', 1 << 15}, {'b', 12}, {'c', 8192}, {'k', 8192}}, bf16));
  EXPECT_NE(plan->info().find("cublas"), nullptr) << plan->describe();
  EXPECT_GT(plan->workspace_bytes(), std::size_t{2} << 30);
}

TEST(Routes, HoldATransposedHalfOutputInItsOwnType) {
  const Case problem =
      contraction("abk,cdk->acbd", {{'a', 96}, {'b', 96}, {'c', 96}, {'d', 96}, {'k', 4096}}, bf16);
  const PlanPtr plan = plan_of(problem, Algorithm::ttgt);
  EXPECT_NE(plan->info().find("cublas"), nullptr) << plan->describe();
  EXPECT_EQ(plan->workspace_bytes(), storage_bytes(problem.d) + (std::size_t{32} << 20));
}

}  // namespace
}  // namespace einloom::test
