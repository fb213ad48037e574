#pragma once

// Who does what, and when.
//
// A team's tasks are one list, which its threads claim in order. A task waits only for earlier ones
// of that list, and those have been claimed by threads that are running. So there is no barrier,
// and any number of threads finish the list: one alone does, and so does a team that others have
// joined because their own work was done. Each element of out takes its terms in the same order
// whoever adds them.

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "core/interrupt.hpp"
#include "cpu/panel/scheme.hpp"

namespace einloom::detail::cpu::panel {

struct Task {
  std::int64_t round;                         ///< among its team's
  std::int64_t entry, row_hand, column_hand;  ///< the region
  int product;
  std::int64_t pass;
  bool packs;          ///< a chunk of right; or else it multiplies
  std::int64_t index;  ///< among the round's tasks of its kind
};

/// Nothing after the last.
std::optional<Task> task_of(const Scheme& scheme, int team, std::int64_t number);

/// What the threads of a team share, apart from their buffers.
class alignas(128) Team {
 public:
  using Counter = std::atomic<std::int64_t>;

  /// `progress` has room for a counter for each multiplying task of a round.
  Team(const Scheme& scheme, int index, void* progress);

  /// Says whether the team was still short of a thread.
  bool take_seat() { return free_seats_.fetch_sub(1, std::memory_order_relaxed) > 0; }

  std::optional<Task> claim() {
    return task_of(scheme_, index_, claimed_.fetch_add(1, std::memory_order_relaxed));
  }

  /// Any task, whoever claims it. An index past a round's multiplying tasks goes on into the next.
  std::optional<Task> peek(std::int64_t round, bool packs, std::int64_t index) const;

  /// Each waits until a task may go on, and throws what `interrupt` does, which may be null.
  /// One that packs needs the last readers of its panel to be done.
  void await_free_panel(const Task& task, Interrupt* interrupt) const;
  /// One that multiplies needs its panel, and the last round's sums for its part of out.
  void await_operands(const Task& task, Interrupt* interrupt) const;

  void finish(const Task& task);

 private:
  const Scheme& scheme_;
  int index_;
  Counter* progress_;  // the rounds that each multiplying task has finished
  alignas(128) std::atomic<int> free_seats_;
  Counter claimed_ = 0;
  alignas(128) std::array<Counter, 2> packed_{}, multiplied_{};  // finished tasks, by panel
};

}  // namespace einloom::detail::cpu::panel
