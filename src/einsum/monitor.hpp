#pragma once

#include <chrono>
#include <cmath>
#include <stop_token>
#include <utility>

#include <einloom/path.hpp>

#include "core/interrupt.hpp"

namespace einloom::detail {

/// When a search by the clock has to end. By default, never.
class Deadline {
 public:
  Deadline() = default;
  explicit Deadline(double seconds) : seconds_(seconds), began_(std::chrono::steady_clock::now()) {}

  double seconds_left() const {
    if (seconds_ == HUGE_VAL) return seconds_;
    return seconds_ -
           std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
  }
  bool has_passed() const { return seconds_left() <= 0; }

 private:
  double seconds_ = HUGE_VAL;
  std::chrono::steady_clock::time_point began_;
};

/// Lets a caller watch and stop a long job. For use by the thread that was given the job.
class Monitor {
 public:
  Monitor() = default;
  /// `progress` may be null or empty, and otherwise outlives the monitor.
  Monitor(const Progress* progress, std::stop_token stop)
      : progress_(progress != nullptr && *progress ? progress : nullptr), stop_(std::move(stop)) {}

  /// Throws if the caller wants to stop, and otherwise passes `fraction` on, though not so often
  /// that a slow listener would hold up the job. A short job is never reported.
  void report(double fraction) {
    if (progress_ != nullptr || stop_.stop_possible()) poll(fraction);
  }

  /// While the result lasts, the engines that this thread runs report too, and so can be stopped.
  [[nodiscard]] Interrupt watch_engines();

  /// Makes the fractions that follow those of one stage, which takes the job from `from` to `to`.
  void begin_stage(double from, double to) {
    from_ = from;
    to_ = to;
  }
  /// Of the whole job. It never falls.
  double fraction() const { return fraction_; }

  /// Reports the end of the job, if any of it was reported.
  void finish() const {
    if (has_reported_) tell(1);
  }

  Deadline deadline;

 private:
  void tell(double fraction) const;
  void poll(double fraction);

  const Progress* progress_ = nullptr;
  std::stop_token stop_;
  std::chrono::steady_clock::time_point next_report_;
  double from_ = 0;
  double to_ = 1;
  double fraction_ = 0;
  bool has_reported_ = false;
};

}  // namespace einloom::detail
