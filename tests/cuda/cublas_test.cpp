// How einloom treats cuBLAS, where only the emulator can see it or provoke it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include <einloom/einloom.hpp>

#include "cuda/checks/checks.hpp"
#include "cuda/emulator/emulator.hpp"
#include "cuda/plan/gemm.hpp"
#include "cuda/runtime/chip.hpp"
#include "problem/program.hpp"

namespace einloom::test {
namespace {

using namespace detail;
using enum DType;

constexpr Effort on_guard_pages{.reaches_host_memory = true};

/// The number of handles after planning a product of matrices with this side.
int handles_after_planning(std::int64_t side) {
  const Layout square({side, side});
  const Contraction plan({f32, square, "ik"}, {f32, square, "kj"}, {f32, square, "ij"},
                         {.device = Device::cuda()});
  return emulator::calls_of("cublasCreate_v2");
}

// It needs a process that has not met cuBLAS.
TEST(CublasDeathTest, IsStartedByTheFirstPlanThatKeepsIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto count = [] {
    const bool is_available = info().why_no_cublas.empty();
    const int after_losing = handles_after_planning(2);
    const int after_winning = handles_after_planning(4096);
    std::_Exit(is_available && after_losing == 0 && after_winning == 1 ? 0 : 1);
  };
  EXPECT_EXIT(count(), testing::ExitedWithCode(0), "");
}

TEST(Cublas, LeavesWhatItRefusesToOurOwnKernels) {
  const auto check = [](Case problem, const char* function, int after) {
    problem.scale_s = 2;
    problem.scale_c = problem.d.dtype == bf16 ? 0 : 3;  // cuBLAS is not asked to add to halves
    const int before = emulator::calls_of("cudaLaunchKernel");
    problem.in_place = true;  // so that no kernel copies C
    emulator::fail_next(function, CUBLAS_STATUS_NOT_SUPPORTED, after);
    EXPECT_NO_THROW(check_engines(problem, on_guard_pages, 0, SIZE_MAX, "cublas"));
    EXPECT_EQ(emulator::calls_of("cudaLaunchKernel") - before, 1) << to_string(problem);
  };
  const std::map<char, std::int64_t> extents{{'b', 3}, {'i', 5}, {'j', 6}, {'k', 7}};
  for (const DType dtype : {f32, bf16, c128}) {
    for (const char* equation : {"ik,kj->ij", "ki,jk->ij", "ik,k->i", "k,k->"})
      check(dense_case(Family::contraction, equation, extents, dtype), "cublasGemmEx", 0);
    Case batch = dense_case(Family::contraction, "bki,jk->bij", extents, dtype);
    batch.a.op = Op::conj;
    check(batch, "cublasGemmStridedBatchedEx", 0);
  }
  // The first panel has by then been added to D.
  check(dense_case(Family::contraction, "ki,jk->ij", {{'i', 2}, {'j', 2}, {'k', 70'000}}),
        "cublasGemmEx", 1);
}

TEST(Cublas, IsSlowerOnHalvesThatAreNotAligned) {
  const auto seconds = [](std::int64_t depth, DType dtype) {
    const Case problem = dense_case(Family::contraction, "ik,kj->ij",
                                    {{'i', 4096}, {'j', 4096}, {'k', depth}}, dtype);
    return cuda::plan_gemm(lower(problem_of(problem)).steps[0].problem, dtype, SIZE_MAX,
                           cuda::describe_chip(0))
        ->estimated_seconds();
  };
  EXPECT_GT(seconds(4094, bf16), 1.3 * seconds(4096, bf16));
  EXPECT_GT(seconds(4095, bf16), 1.3 * seconds(4094, bf16));
  EXPECT_LE(seconds(4095, f32), seconds(4096, f32));
}

// The wanted figures are the data sheets' dense TFLOP/s.
TEST(Chips, HaveThePublishedRatesOfTheirTensorCores) {
  const auto expect_rates = [](const cuda::Chip& chip, int multiprocessors, double gigahertz,
                               double in_f16, double in_f64) {
    const double teraflops_per_lane = 2e-3 * multiprocessors * gigahertz;
    EXPECT_NEAR(chip.f16_matrix_lanes * teraflops_per_lane, in_f16, 0.1 * in_f16);
    EXPECT_NEAR(chip.f64_matrix_lanes * teraflops_per_lane, in_f64, 0.1 * in_f64);
  };
  expect_rates(cuda::chip_with_lanes(8, 0, 2), 108, 1.41, 312, 19.5);    // A100
  expect_rates(cuda::chip_with_lanes(8, 9, 64), 128, 2.52, 165, 1.29);   // RTX 4090
  expect_rates(cuda::chip_with_lanes(9, 0, 2), 132, 1.98, 989, 67);      // H100 SXM
  expect_rates(cuda::chip_with_lanes(10, 0, 2), 148, 1.965, 2250, 37);   // B200
  expect_rates(cuda::chip_with_lanes(12, 0, 64), 170, 2.41, 210, 1.64);  // RTX 5090
}

}  // namespace
}  // namespace einloom::test
