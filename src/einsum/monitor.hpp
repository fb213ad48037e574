#pragma once

#include <chrono>
#include <stop_token>
#include <utility>

#include <einloom/path.hpp>

namespace einloom::detail {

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

  /// Makes the fractions that follow those of one stage, which takes the job from `from` to `to`.
  void begin_stage(double from, double to) {
    from_ = from;
    to_ = to;
  }
  /// Of the whole job. It never falls.
  double fraction() const { return fraction_; }

  /// Reports the end of the job, if any of it was reported.
  void finish() const {
    if (has_reported_) (*progress_)(1);
  }

 private:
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
