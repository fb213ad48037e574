#pragma once

// Runs einloom's parallel work on a program's own threads, such as OpenMP's or TBB's.

#include <functional>

#include <einloom/export.hpp>

namespace einloom {

/// Where the tasks of an operation on the CPU are run. How the work is cut into tasks depends on
/// the plan alone, so a result has the same bits on every executor.
class EINLOOM_API Executor {
 public:
  virtual ~Executor() = default;

  /// Calls `task(i)` once for each `i` in [0, count), and returns when all those calls have. They
  /// may be made in any order, on any threads with 128 KiB of stack, or all on this one: tasks
  /// never wait for each other, and never throw.
  ///
  /// It may be called from several threads at once, and from within a task.
  virtual void run(int count, const std::function<void(int)>& task) = 0;
};

/// Sends the parallel work of all plans to `executor`, or with null to einloom's own threads, and
/// returns the executor that it replaces. It must outlive all work that begins while it is set.
EINLOOM_API Executor* set_executor(Executor* executor) noexcept;

}  // namespace einloom
