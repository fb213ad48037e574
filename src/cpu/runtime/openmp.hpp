#pragma once

// After each parallel region, an OpenMP team spins for milliseconds, and nothing can make it stop.
// So while a team is spinning we borrow it: a job becomes one more region, and neither side waits
// for threads to wake. A team that sleeps is left asleep.
//
// A team belongs to the thread that opens its regions, and only the main thread's are borrowed:
// to try another's could start one for each caller.

#include <sys/types.h>

#include <array>
#include <chrono>

#include "core/libraries.hpp"

namespace einloom::detail::cpu {

/// The main thread's team in one OpenMP runtime.
class Team {
 public:
  Team() = default;
  explicit Team(const Library& runtime);

  int size() const { return max_threads_(); }

  /// Calls `f(number)` on each of its threads, of which the caller is 0. `f` may not throw.
  template <class F>
  void run(const F& f) const {
    struct Region {
      const Team& team;
      const F& f;
    } region{*this, f};
    const auto enter = [](void* data) {
      const auto& [team, body] = *static_cast<Region*>(data);
      body(team.thread_number_());
    };
    // Of the usual size, since a smaller region would end the other threads.
    parallel_(enter, &region, 0, 0);
  }

 private:
  friend class OpenMpTeams;

  bool can_open_region() const { return parallel_ != nullptr && level_() == 0 && size() > 1; }

  Library runtime_;
  // GCC's interface, which LLVM's and Intel's runtimes have too.
  void (*parallel_)(void (*)(void*), void*, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number_)() = nullptr;
  int (*max_threads_)() = nullptr;
  int (*level_)() = nullptr;
  pid_t worker_ = 0;  ///< its thread 1, which lasts as long as it does, once we have met it
};

/// The teams of every runtime in the process. For one thread at a time.
class OpenMpTeams {
 public:
  using Clock = std::chrono::steady_clock;

  /// Finds the runtimes that have been loaded since the last time.
  void survey();

  /// A team to run the next job on, or null. With `is_quiet`, none of our own workers is running.
  const Team* borrow(bool is_quiet);
  /// After that job.
  void give_back() { last_loan_ = Clock::now(); }

 private:
  const Team* spinning();
  void meet_strangers(Clock::time_point now);
  bool must_rest(Clock::time_point now);

  std::array<Team, max_libraries_of_a_kind> teams_;
  Clock::time_point next_census_;
  int false_alarms_ = 0;
  Clock::time_point last_loan_;
  Clock::time_point next_rest_;
  int rests_ = 0;  ///< in a row, after each of which the team was still awake
};

}  // namespace einloom::detail::cpu
