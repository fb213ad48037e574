#include "core/interrupt.hpp"

#include <utility>

#include <einloom/errors.hpp>

namespace einloom::detail {
namespace {

constinit thread_local Interrupt* innermost = nullptr;

}  // namespace

Interrupt::Interrupt(std::stop_token stop, std::function<void()> listen)
    : stop_(std::move(stop)),
      listen_(std::move(listen)),
      outer_(std::exchange(innermost, stop_.stop_possible() || listen_ ? this : nullptr)) {}

Interrupt::~Interrupt() { innermost = outer_; }

Interrupt* Interrupt::current() { return innermost; }

void Interrupt::poll() {
  // Every thread throws the same thing, so it does not matter whose exception arrives first.
  if (has_cause_.load(std::memory_order_acquire)) std::rethrow_exception(cause_);
  if (stop_.stop_requested()) throw Cancelled("execute: cancelled while it ran");
  if (!listen_ || std::this_thread::get_id() != owner_) return;
  try {
    listen_();
  } catch (...) {
    cause_ = std::current_exception();
    has_cause_.store(true, std::memory_order_release);
    throw;
  }
}

}  // namespace einloom::detail
