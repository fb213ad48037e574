// Parallel work on a host's executor.

#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <stdexcept>
#include <thread>
#include <vector>

#include <einloom/arithmetic.hpp>
#include <einloom/einsum.hpp>
#include <einloom/executor.hpp>
#include <einloom/runtime.hpp>
#include <einloom/tensor.hpp>

#include "cpu/runtime/threads.hpp"

namespace einloom {
namespace {

/// The process's executor for as long as it lasts.
class Installed : public Executor {
 public:
  Installed() : before_(set_executor(this)) {}
  Installed(const Installed&) = delete;
  Installed& operator=(const Installed&) = delete;
  ~Installed() override { EXPECT_EQ(set_executor(before_), this); }

  std::atomic<int> jobs = 0;

 private:
  Executor* before_;
};

struct Backwards : Installed {
  void run(int count, const std::function<void(int)>& task) override {
    ++jobs;
    while (count-- > 0) task(count);
  }
};

/// Each thread rounds downwards, and must be left so.
struct ThreadForEach : Installed {
  void run(int count, const std::function<void(int)>& task) override {
    ++jobs;
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) {
      threads[i] = std::jthread([&task, i] {
        std::fesetround(FE_DOWNWARD);
        task(i);
        const volatile float tiny = 1e-20F;
        EXPECT_LT(1 - tiny, 1);
      });
    }
  }
};

/// A product, a sum that threads share, a reduction and a transposition.
std::vector<float> results() {
  Tensor<float> a({700, 500});
  fill_uniform(a, 7, -1, 1);
  const int before = get_num_threads();
  set_num_threads(5);
  std::vector<float> all;
  for (const Tensor<float>& result : {einsum("ij,kj->ik", a, a), einsum("ij,ij->", a, a),
                                      einsum("ij->j", a), einsum("ij,ij->ji", a, a)}) {
    all.insert(all.end(), result.data(), result.data() + result.size());
  }
  set_num_threads(before);
  return all;
}

template <class Kind>
class Executors : public testing::Test {};
using Kinds = testing::Types<Backwards, ThreadForEach>;
TYPED_TEST_SUITE(Executors, Kinds);

TYPED_TEST(Executors, ResultsKeepTheirBits) {
  const std::vector<float> expected = results();
  TypeParam executor;
  EXPECT_TRUE(results() == expected);
  EXPECT_GE(executor.jobs, 4);
}

TYPED_TEST(Executors, AnExceptionReachesTheCallerAndNotTheExecutor) {
  TypeParam executor;
  const auto fail = [](int task) {
    if (task % 2 == 1) throw std::range_error("odd");
  };
  EXPECT_THROW(detail::cpu::parallel(4, fail), std::range_error);
}

TYPED_TEST(Executors, NestedAndConcurrentCallersAllReachIt) {
  TypeParam executor;
  std::atomic<int> runs = 0;
  const auto nested = [&] {
    detail::cpu::parallel(2, [&](int) { detail::cpu::parallel(3, [&](int) { ++runs; }); });
  };
  std::thread other(nested);
  nested();
  other.join();
  EXPECT_EQ(runs, 12);
  EXPECT_EQ(executor.jobs, 6);
}

}  // namespace
}  // namespace einloom
