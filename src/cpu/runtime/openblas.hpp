#pragma once

// After each call, OpenBLAS's workers spin for a tenth of a second, on the cores that we need.
//
// At every turn they compare the time with one variable, which OPENBLAS_THREAD_TIMEOUT sets at the
// start. Lowering it for the length of a job sends idle workers to sleep, touches no busy one, and
// leaves OpenBLAS as it was the rest of the time. Its two hooks do less and risk more. The threads
// callback misses LU, and shares buffers between concurrent callers. Running our tasks on its
// workers, by `gotoblas_pthread`, quiets only one copy of it, and hangs a `fork` on another thread.

#include <array>
#include <atomic>

#include "core/libraries.hpp"

namespace einloom::detail::cpu {

/// The workers of every OpenBLAS in the process. For one thread at a time.
class OpenBlasWorkers {
 public:
  /// Finds the copies that have been loaded since the last time. Not while they are hushed.
  void survey();

  /// Until `release`, a worker sleeps as soon as it is idle.
  void hush();
  /// Harmless if they are not hushed.
  void release();

 private:
  struct Copy {
    Library library;
    unsigned* spin_cycles = nullptr;  ///< null in a stripped build, or one with no such workers
    std::atomic<unsigned> usual = 0;  ///< while hushed
  };

  std::array<Copy, max_libraries_of_a_kind> copies_;
};

}  // namespace einloom::detail::cpu
