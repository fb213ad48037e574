// One job at a time is posted as a count of unclaimed tasks. Whoever decrements the count owns a
// task, the caller included, so a job ends even if no worker ever turns up.

#include "cpu/runtime/threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <new>
#include <thread>

#include <einloom/executor.hpp>

#include "core/affinity.hpp"
#include "core/background.hpp"
#include "core/interrupt.hpp"
#include "core/message.hpp"
#include "cpu/runtime/job.hpp"
#include "cpu/runtime/neighbours.hpp"
#include "cpu/runtime/processors.hpp"

namespace einloom::detail::cpu {
namespace {

/// How long an idle worker watches for the next job. Waking a sleeper costs about as much, and
/// spinning longer takes the core from other libraries' threads.
constexpr std::chrono::microseconds worker_spin{60};
/// How long the caller offers its core to others before it sleeps until the last task ends.
constexpr std::chrono::microseconds caller_yield{1000};
/// How often a sleeping caller wakes to listen for an interrupt.
constexpr std::chrono::milliseconds caller_nap{20};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Polls `ready`, calling `pause` in between, for about `limit`. Says whether it came true.
template <class Ready, class Pause>
bool poll(std::chrono::microseconds limit, Ready ready, Pause pause) {
  constexpr int polls_per_clock_read = 32;
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < polls_per_clock_read; ++i) {
      pause();
      if (ready()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Pool {
 public:
  /// Runs the job and returns true, or returns false at once if another holds the pool.
  bool try_run(Job& job) {
    const int helpers =
        std::min({job.tasks(), std::max(num_threads(), usable_processors()), max_threads}) - 1;
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const Team* const team = neighbours_.make_way(sleeping_.load() == workers_);
    const int own_helpers = team != nullptr ? helpers - (team->size() - 1) : helpers;
    prepare_workers(own_helpers);

    job_ = &job;
    unfinished_.store(job.tasks() - 1, std::memory_order_relaxed);
    unclaimed_.store(job.tasks() - 1);
    wake(own_helpers);
    if (team != nullptr) {
      team->run([this](int thread) { thread == 0 ? lead() : claim_tasks(); });
    } else {
      lead();
    }

    neighbours_.resume();
    busy_.store(false, std::memory_order_release);
    return true;
  }

  /// In a forked child, where a job that was running will never end.
  void abandon() { neighbours_.resume(); }

 private:
  void lead() {
    job_->run(0);
    claim_tasks();
    wait_for_workers();
  }

  void prepare_workers(int wanted) {
    // The process may have been pinned when the workers were started.
    if (const int cores = process_cores(); cores != cores_) {
      cores_ = cores;
      std::for_each_n(threads_.begin(), workers_, unpin);
    }
    const auto start = [](void* pool) -> void* { static_cast<Pool*>(pool)->work(); };
    while (workers_ < wanted) {
      const std::optional<pthread_t> thread = start_in_background(start, this);
      if (!thread) break;
      threads_[workers_++] = *thread;
    }
  }

  void wake(int helpers) {
    const int sleeping = sleeping_.load();
    const int wanted = std::min(sleeping, helpers - (workers_ - sleeping));
    if (wanted <= 0) return;
    // A worker that has counted itself asleep holds the mutex until it really is.
    mutex_.lock();
    mutex_.unlock();
    if (wanted == sleeping) {
      posted_.notify_all();
    } else {
      for (int i = 0; i < wanted; ++i) posted_.notify_one();
    }
  }

  [[noreturn]] void work() {
    const auto has_tasks = [this] { return unclaimed_.load() > 0; };
    for (;;) {
      if (poll(worker_spin, has_tasks, relax)) {
        claim_tasks();
        continue;
      }
      // Woken too late for one job, a worker still spins: the next is probably close behind.
      std::unique_lock lock(mutex_);
      ++sleeping_;
      if (!has_tasks()) posted_.wait(lock);
      --sleeping_;
    }
  }

  void claim_tasks() {
    while (unclaimed_.load(std::memory_order_relaxed) > 0) {
      const int left = unclaimed_.fetch_sub(1, std::memory_order_acquire);
      if (left <= 0) return;
      // The job cannot end, and so cannot change, before this task does.
      job_->run(job_->tasks() - left);
      if (unfinished_.fetch_sub(1) == 1 && caller_sleeps_.load()) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
    }
  }

  void wait_for_workers() {
    const auto done = [this] { return unfinished_.load() == 0; };
    if (poll(worker_spin, done, relax)) return;
    if (poll(caller_yield, done, [] { std::this_thread::yield(); })) return;
    caller_sleeps_ = true;
    while (!done()) {
      // Only this thread can hear a listener, and the workers' last tasks may be long.
      if (Interrupt* const interrupt = Interrupt::current())
        job_->attempt([interrupt] { interrupt->poll(); });
      std::unique_lock lock(mutex_);
      finished_.wait_for(lock, caller_nap, done);
    }
    caller_sleeps_ = false;
  }

  // What a worker needs to start shares one cache line; what the caller watches has another.
  alignas(128) std::atomic<int> unclaimed_{0};
  Job* job_ = nullptr;
  alignas(128) std::atomic<int> unfinished_{0};
  std::atomic<bool> caller_sleeps_{false};
  alignas(128) std::atomic<bool> busy_{false};
  std::atomic<int> sleeping_{0};
  int workers_ = 0;
  int cores_ = 0;  // that the workers were last given
  Neighbours neighbours_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::array<pthread_t, max_threads> threads_;
};

// The pool is never destroyed, since work may still be running while the process exits.
std::atomic<Pool*> current_pool{nullptr};

std::atomic<Executor*> host_executor{nullptr};

constexpr int not_yet_read = 0;
constexpr int follows_processors = -1;
std::atomic<int> thread_setting{not_yet_read};

/// Null if there is no memory for one.
Pool* pool() {
  Pool* existing = current_pool.load(std::memory_order_acquire);
  if (existing != nullptr) return existing;
  // A forked child has none of the workers, and perhaps a locked mutex: it starts afresh.
  const auto start_afresh = [] {
    if (Pool* const parents = current_pool.exchange(nullptr)) parents->abandon();
  };
  if (pthread_atfork(nullptr, nullptr, start_afresh) != 0) return nullptr;
  Pool* fresh = new (std::nothrow) Pool;
  if (current_pool.compare_exchange_strong(existing, fresh)) return fresh;
  delete fresh;
  return existing;
}

}  // namespace

int num_threads() {
  int threads = thread_setting.load(std::memory_order_relaxed);
  if (threads == not_yet_read) {
    const int initial = threads_in_environment().value_or(follows_processors);
    if (thread_setting.compare_exchange_strong(threads, initial)) threads = initial;
  }
  return std::min(threads == follows_processors ? usable_processors() : threads, max_threads);
}

void set_num_threads(int threads) {
  if (threads < 1 || threads > max_threads) {
    fail("set_num_threads: the count must be from 1 to ", max_threads, ", not ", threads);
  }
  thread_setting.store(threads, std::memory_order_relaxed);
}

Executor* set_executor(Executor* executor) { return host_executor.exchange(executor); }

void run_tasks(int tasks, TaskFunction function, const void* context) {
  if (tasks > 1) {
    Job job(tasks, function, context);
    if (Executor* const executor = host_executor.load()) {
      executor->run(tasks, [&job](int task) { job.run(task); });
      return job.rethrow();
    }
    if (Pool* const workers = pool(); workers != nullptr && workers->try_run(job))
      return job.rethrow();
  }
  for (int task = 0; task < tasks; ++task) function(context, task);
}

}  // namespace einloom::detail::cpu
