#pragma once

// Long work runs without the interpreter's lock, and still hears Ctrl-C.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <einloom/path.hpp>

namespace einloom::python {

/// Gives up the GIL for its lifetime.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock(thread_); }

  /// Runs signal handlers, then tells `listener`, which may be None. What either raises ends the
  /// job. For this thread only.
  Progress progress(nanobind::handle listener) const {
    return [thread = thread_, listener](double fraction) {
      lock(thread);
      const struct Unlock {
        ~Unlock() { PyEval_SaveThread(); }
      } unlock;
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
      if (!listener.is_none()) listener(fraction);
    };
  }

 private:
  // Before Python 3.14, a daemon thread that asks for the GIL during exit is ended by unwinding its
  // stack, which would abort at the first noexcept frame. It waits here for the exit instead.
  [[gnu::noinline]] static void lock(PyThreadState* thread) {
    struct WaitForExit {
      bool is_armed = true;
      ~WaitForExit() {
        while (is_armed) pause();
      }
    } guard;
    PyEval_RestoreThread(thread);
    guard.is_armed = false;
  }

  PyThreadState* thread_;
};

}  // namespace einloom::python
