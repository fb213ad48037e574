#pragma once

#include <ucontext.h>

#include <cstddef>

#include "support/guarded_buffer.hpp"

namespace einloom::emulator {

/// A stack of its own, and a place to go on from.
class Fiber {
 public:
  /// `body` begins at the first `resume`, and must never return.
  explicit Fiber(void (*body)());

  /// Runs the fiber until it calls `yield`.
  void resume();
  void yield();

 private:
#ifdef __x86_64__
  using Context = void*;  // swapcontext makes a system call, which would be most of a test's time
#else
  using Context = ucontext_t;
#endif

  test::GuardedBuffer stack_;
  Context own_{};
  Context callers_{};
};

}  // namespace einloom::emulator
