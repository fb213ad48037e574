#pragma once

// How both engines share a list of unequal jobs among threads.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/common/cursor.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/runtime/tuning.hpp"

namespace einloom::detail::cpu::grouped {

/// Neighbouring jobs are bundled into tasks of about equal cost, and the dearest are begun first.
class Tasks {
 public:
  Tasks() = default;
  Tasks(std::span<const double> costs, int threads, const Tuning::Grouped& tuning) {
    double total = 0;
    for (const double cost : costs) total += cost;
    const double ample = threads == 1 ? total : total / (threads * tuning.tasks_per_thread);
    for (std::int64_t job = 0; job < std::ssize(costs); ++job) {
      if (tasks_.empty() || (threads > 1 && tasks_.back().cost + costs[job] / 2 > ample))
        tasks_.push_back({{job, job}, 0});
      tasks_.back().jobs.end = job + 1;
      tasks_.back().cost += costs[job];
    }
    std::ranges::sort(tasks_, std::greater(), &Task::cost);
    threads_ = static_cast<int>(std::clamp<std::int64_t>(std::ssize(tasks_), 1, threads));
    span_ = tasks_.empty() ? 0 : std::max(tasks_[0].cost, total / threads_);
  }

  int threads() const { return threads_; }
  /// The cost of the busiest thread's share, at the least.
  double span() const { return span_; }

  /// Calls `f(jobs, thread)` for each task.
  void run(const auto& f) const {
    parallel_items(std::ssize(tasks_), threads_,
                   [&](std::int64_t task, int thread) { f(tasks_[task].jobs, thread); });
  }

 private:
  struct Task {
    Range jobs;
    double cost;
  };

  std::vector<Task> tasks_;
  int threads_ = 1;
  double span_ = 0;
};

}  // namespace einloom::detail::cpu::grouped
