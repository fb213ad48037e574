// The thread pool and the description of the machine.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>
#include <thread>

#include <einloom/errors.hpp>

#include "core/interrupt.hpp"
#include "cpu/runtime/machine.hpp"
#include "cpu/runtime/processors.hpp"
#include "cpu/runtime/threads.hpp"
#include "support/sanitizers.hpp"

namespace einloom::detail::cpu {
namespace {

bool runs_each_task_once(int tasks) {
  std::vector<int> runs(tasks);
  parallel(tasks, [&](int task) { ++runs[task]; });
  return std::ranges::count(runs, 1) == tasks;
}

/// Runs `f` on a worker, which task 0 makes sure of by holding the caller up meanwhile.
template <class F>
bool on_a_worker(F f) {
  const int before = num_threads();
  set_num_threads(2);
  const auto caller = std::this_thread::get_id();
  std::atomic<bool> done = false;
  bool was_worker = false;
  parallel(2, [&](int task) {
    for (int i = 0; task == 0 && !done && i < 30000; ++i) usleep(1000);
    if (task == 0) return;
    was_worker = std::this_thread::get_id() != caller;
    f();
    done = true;
  });
  set_num_threads(before);
  return was_worker;
}

TEST(Threads, EachTaskRunsOnce) {
  for (int round = 0; round < 2000; ++round) ASSERT_TRUE(runs_each_task_once(round % 9));
}

TEST(Threads, ItemsOfOneThreadNeverOverlap) {
  std::vector<std::int64_t> sums(3);
  parallel_items(10000, 3, [&](std::int64_t item, int thread) { sums[thread] += item; });
  EXPECT_EQ(sums[0] + sums[1] + sums[2], 10000 * 9999 / 2);
}

TEST(Threads, SleepingWorkersWake) {
  EXPECT_TRUE(on_a_worker([] {}));
  usleep(20000);
  EXPECT_TRUE(on_a_worker([] {}));
}

// A worker that spun for ever would stay runnable.
TEST(Threads, IdleWorkersGoToSleep) {
  pid_t worker = 0;
  ASSERT_TRUE(on_a_worker([&] { worker = gettid(); }));
  char state = 0;
  for (int i = 0; state != 'S' && i < 30000; ++i, usleep(1000)) {
    std::ifstream status("/proc/self/task/" + std::to_string(worker) + "/stat");
    status.ignore(std::numeric_limits<std::streamsize>::max(), ')') >> state;
  }
  EXPECT_EQ(state, 'S');
}

TEST(Threads, TheCallerReturnsOnlyOnceEveryTaskHasEnded) {
  set_num_threads(2);
  // The caller spins, then yields, then sleeps: each of these outlasts one more stage.
  for (const int microseconds : {20, 500, 20'000}) {
    std::atomic<bool> has_begun = false;
    std::atomic<bool> has_ended = false;
    parallel(2, [&](int task) {
      for (int i = 0; task == 0 && !has_begun && i < 300'000; ++i) usleep(100);
      if (task == 0) return;
      has_begun = true;
      usleep(microseconds);
      has_ended = true;
    });
    ASSERT_TRUE(has_ended) << microseconds;
  }
}

TEST(Threads, NestedAndConcurrentCallersFinish) {
  std::atomic<int> complete = 0;
  {
    std::vector<std::jthread> callers(80);  // more than the pool has room for
    for (auto& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 10; ++i) parallel(3, [&](int) { complete += runs_each_task_once(4); });
      });
    }
  }
  EXPECT_EQ(complete, 80 * 10 * 3);
}

// Each task waits for all four, so neither call can end unless both have a worker.
TEST(Threads, ConcurrentCallersShareTheWorkers) {
  set_num_threads(4);
  std::atomic<int> begun = 0, met = 0;
  const auto call = [&] {
    parallel(2, [&](int) {
      ++begun;
      for (int i = 0; begun < 4 && i < 30'000; ++i) usleep(1000);
      met += begun == 4;
    });
  };
  {
    const std::jthread first(call), second(call);
  }
  EXPECT_EQ(met, 4);
}

TEST(Threads, AnExceptionReachesTheCallerAndThePoolGoesOn) {
  const auto fail = [](int task) {
    if (task == 2) throw std::range_error("task");
  };
  EXPECT_THROW(parallel(4, fail), std::range_error);
  EXPECT_TRUE(on_a_worker([] {}));
}

// Only the caller can hear the listener, and by then it has no task left.
TEST(Threads, AListenerStopsAWorkerThatTheCallerIsWaitingFor) {
  int calls = 0;
  Interrupt interrupt({}, [&] {
    if (++calls == 3) throw std::range_error("listener");
  });
  std::atomic<bool> has_begun = false;
  set_num_threads(2);
  const auto task = [&](int number) {
    for (int i = 0; i < 30'000 && (number == 1 || !has_begun); ++i, usleep(1000)) {
      if (number == 0) continue;
      has_begun = true;
      interrupt.poll();
    }
  };
  EXPECT_THROW(parallel(2, task), std::range_error);
  EXPECT_EQ(calls, 3);
}

TEST(Threads, WorkersRoundAsTheCallerDoes) {
  ASSERT_TRUE(on_a_worker([] {}));
  volatile float tiny = 1e-20F;
  float sum = 0;
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(on_a_worker([&] { sum = 1 + tiny; }));
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(sum, 1);
}

TEST(Threads, AForkedChildGetsWorkersOfItsOwn) {
  if (const char* reason = test::why_no_threads_after_fork()) GTEST_SKIP() << reason;
  ASSERT_TRUE(on_a_worker([] {}));
  const pid_t child = fork();
  if (child == 0) _exit(on_a_worker([] {}) && runs_each_task_once(5) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(runs_each_task_once(5));
}

TEST(Threads, TheDefaultCountFollowsTheEnvironment) {
  num_threads();  // settled before the environment changes
  setenv("EINLOOM_NUM_THREADS", "5", 1);
  setenv("OMP_NUM_THREADS", "3,2", 1);
  EXPECT_EQ(threads_in_environment(), 5);
  setenv("EINLOOM_NUM_THREADS", "many", 1);
  EXPECT_EQ(threads_in_environment(), 3);
  unsetenv("EINLOOM_NUM_THREADS");
  unsetenv("OMP_NUM_THREADS");
  EXPECT_EQ(threads_in_environment(), std::nullopt);
}

TEST(Threads, ABadCountIsRefused) {
  const int before = num_threads();
  EXPECT_THROW(set_num_threads(0), InvalidArgument);
  EXPECT_THROW(set_num_threads(max_threads + 1), InvalidArgument);
  EXPECT_EQ(num_threads(), before);
}

TEST(Machine, TheChosenTableIsOneThatCanRun) {
  const Machine& machine = this_machine();
  EXPECT_EQ(std::ranges::count(runnable_machines(), machine.kernels, &Machine::kernels), 1);
  EXPECT_EQ(machine.vector_bytes, machine.kernels->vector_bytes);
  EXPECT_LT(machine.l1.bytes, machine.l2.bytes);
  EXPECT_LE(machine.l1.cpus, machine.l3.cpus);
}

TEST(Machine, IsNamedByItsFeaturesInAnyCombination) {
  using namespace feature;
  EXPECT_STREQ(isa_name({0}), "portable");
  EXPECT_STREQ(isa_name({feature::avx2 | amx_bf16}), "avx2");
  EXPECT_STREQ(isa_name({feature::avx2 | feature::avx512 | avx512_bf16}), "avx512");
  EXPECT_STREQ(isa_name({feature::avx2 | feature::avx512 | amx_bf16}), "amx");
}

}  // namespace
}  // namespace einloom::detail::cpu
