#include "einsum/monitor.hpp"

#include <algorithm>

#include "core/message.hpp"

namespace einloom::detail {

/// Trades a lively progress bar and a prompt interrupt against time spent in the listener.
constexpr std::chrono::milliseconds report_interval(50);

void Monitor::poll(double fraction) {
  if (stop_.stop_requested()) fail<Cancelled>("einsum: cancelled");
  if (progress_ == nullptr) return;
  fraction_ = std::max(fraction_, from_ + (to_ - from_) * fraction);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_report_) return;
  const bool is_first_call = next_report_ == std::chrono::steady_clock::time_point();
  next_report_ = now + report_interval;
  if (is_first_call) return;
  has_reported_ = true;
  tell(fraction_);
}

void Monitor::tell(double fraction) const {
  const Interrupt none;  // the listener may start work of its own
  (*progress_)(fraction);
}

Interrupt Monitor::watch_engines() {
  if (progress_ == nullptr) return Interrupt(stop_);
  return Interrupt(stop_, [this] { poll(0); });
}

}  // namespace einloom::detail
