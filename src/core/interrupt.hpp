#pragma once

// How long work hears that it should stop.
//
// Whoever starts the work opens an `Interrupt` on its own thread. An engine picks up
// `Interrupt::current()` there, and each of its threads polls that between two blocks of work, so
// the layers in between need not pass anything on.

#include <atomic>
#include <exception>
#include <functional>
#include <stop_token>
#include <thread>

namespace einloom::detail {

class Interrupt {
 public:
  /// While it lasts, it is this thread's current one. `listen` is called on this thread alone, and
  /// stops the work by throwing. With neither argument, it hides the one before it.
  explicit Interrupt(std::stop_token stop = {}, std::function<void()> listen = {});
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  /// Null if nothing can stop this thread's work.
  static Interrupt* current();

  /// For any thread. Throws `Cancelled` after a request on the token, or what `listen` has thrown.
  void poll();

 private:
  std::stop_token stop_;
  std::function<void()> listen_;
  std::thread::id owner_ = std::this_thread::get_id();
  Interrupt* outer_;
  std::exception_ptr cause_;
  std::atomic<bool> has_cause_ = false;
};

/// One thread's place to poll, in a loop whose turns may be too short to read the clock in each.
class Checkpoint {
 public:
  /// `interrupt` may be null.
  Checkpoint(Interrupt* interrupt, int turns_per_poll)
      : interrupt_(interrupt), turns_per_poll_(turns_per_poll) {}

  void pass() {
    if (interrupt_ != nullptr && turns_++ % turns_per_poll_ == 0) interrupt_->poll();
  }

 private:
  Interrupt* interrupt_;
  unsigned turns_per_poll_;
  unsigned turns_ = 0;
};

}  // namespace einloom::detail
