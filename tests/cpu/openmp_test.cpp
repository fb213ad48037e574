// Operations in a program that has parallel regions of its own.

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <stdexcept>
#include <vector>

#include <einloom/executor.hpp>
#include <einloom/operations.hpp>

#include "cpu/runtime/processors.hpp"
#include "cpu/runtime/threads.hpp"

// From <omp.h>, which comes with the compiler, and so is not there for clang-tidy.
extern "C" {
int omp_get_level();
int omp_get_thread_num();
void omp_set_num_threads(int threads);
}

namespace einloom {
namespace {

TEST(OpenMp, EachThreadOfATeamGetsItsOwnProduct) {
  constexpr int n = 150;
  constexpr int products = 12;
  const auto matrix = [](const char* labels) {
    return Operand(DType::f32, Layout({n, n}), labels);
  };
  const Contraction plan(matrix("ik"), matrix("kj"), matrix("ij"), {.threads = 3});
  std::vector<std::vector<float>> results(products, std::vector<float>(n * n));
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < products; ++i) {
    const std::vector<float> input(n * n, static_cast<float>(i));
    plan.execute(input.data(), input.data(), results[i].data());
  }
  for (int i = 0; i < products; ++i)
    EXPECT_TRUE(results[i] == std::vector(n * n, static_cast<float>(n * i * i))) << i;
}

struct OnOpenMp : Executor {
  void run(int count, const std::function<void(int)>& task) override {
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < count; ++i) task(i);
  }
};

TEST(OpenMp, BitsAreTheSameOnOurThreadsOnASpinningTeamAndOnAnExecutor) {
  constexpr int n = 200;
  const auto matrix = [](const char* labels) {
    return Operand(DType::f32, Layout({n, n}), labels);
  };
  const Contraction plan(matrix("ik"), matrix("kj"), matrix("ij"), {.threads = 3});
  const auto fill = [](std::vector<float>& values, int i) {
    values[i] = 1 / static_cast<float>(i + 3);
  };
  std::vector<float> input(n * n);
  const auto product = [&] {
    std::vector<float> result(n * n);
    plan.execute(input.data(), input.data(), result.data());
    return result;
  };
  for (int i = 0; i < n * n; ++i) fill(input, i);
  const std::vector<float> expected = product();
  for (int round = 0; round < 30; ++round) {
    usleep(1000);
#pragma omp parallel for
    for (int i = 0; i < n * n; ++i) fill(input, i);
    EXPECT_TRUE(product() == expected);
  }
  OnOpenMp executor;
  set_executor(&executor);
  EXPECT_TRUE(product() == expected);
  set_executor(nullptr);
}

TEST(OpenMp, ABorrowedTeamPassesOnExceptionsAndKeepsItsRounding) {
  if (detail::cpu::usable_processors() < 2) GTEST_SKIP() << "a team spins only on spare cores";
  if (std::getenv("EINLOOM_TESTS_IN_QEMU") != nullptr)
    GTEST_SKIP() << "qemu-user does not show the kernel's flags for the process";
  const auto own_time = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_nsec;
  };
  if (const auto before = own_time(); before == own_time())
    GTEST_SKIP() << "this kernel's thread clocks are too coarse to show who is running";
  omp_set_num_threads(2);
  std::atomic<bool> was_borrowed = false;
  const auto fail = [&](int) {
    usleep(200);
    if (omp_get_thread_num() == 1) was_borrowed = true;
    throw std::range_error("no");
  };
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!was_borrowed && std::chrono::steady_clock::now() < deadline) {
    usleep(1000);
#pragma omp parallel
    EXPECT_EQ(omp_get_level(), 1);
    std::fesetround(FE_UPWARD);
    EXPECT_THROW(detail::cpu::parallel(2, fail), std::range_error);
    std::fesetround(FE_TONEAREST);
  }
  EXPECT_TRUE(was_borrowed);
#pragma omp parallel
  {
    const volatile float tiny = 1e-20F;
    EXPECT_EQ(1 + tiny, 1);
  }
}

}  // namespace
}  // namespace einloom
