#pragma once

// Short waits for another thread, without a call to the system.

#include <chrono>

namespace einloom::detail::cpu {

inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Polls `ready`, calling `pause` in between, for about `limit`. Says whether it came true.
template <class Ready, class Pause>
bool poll(std::chrono::microseconds limit, Ready ready, Pause pause) {
  constexpr int polls_per_clock_read = 32;
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < polls_per_clock_read; ++i) {
      pause();
      if (ready()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace einloom::detail::cpu
