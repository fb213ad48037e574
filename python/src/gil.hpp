#pragma once

// Long work runs without the interpreter's lock, and still hears Ctrl-C.

#include <unistd.h>

#include <einloom/path.hpp>

#include "binding.hpp"

namespace einloom::python {

/// Before Python 3.14, a daemon thread that asks for the GIL during exit is ended by unwinding its
/// stack, which would abort the process in our frames. With this it waits for the exit instead.
/// It is for each function of Python's C interface that takes the GIL or may run a user's code.
template <class Function, class... Arguments>
[[gnu::noinline]] auto surviving_exit(Function* function, Arguments... arguments) {
  struct WaitForExit {
    bool is_armed = true;
    ~WaitForExit() {
      while (is_armed) pause();
    }
  } guard;
  auto result = function(arguments...);
  guard.is_armed = false;
  return result;
}

/// Holds the GIL for its lifetime, whether or not the thread had it.
class Locked {
 public:
  Locked() : before_(surviving_exit(PyGILState_Ensure)) {}
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_;
};

/// Gives up the GIL for its lifetime.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock(thread_); }

  /// Runs signal handlers, then tells `listener`, which may be None. What either raises ends the
  /// job. For this thread only.
  Progress progress(nb::handle listener) const {
    return [this, listener](double fraction) {
      // Another thread may keep us waiting for the GIL, and our workers with us.
      if (listener.is_none() && ++reports_ % reports_per_signal_check != 0) return;
      lock(thread_);
      const struct Unlock {
        ~Unlock() { PyEval_SaveThread(); }
      } unlock;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (listener.is_none()) return;
      const nb::float_ argument(fraction);
      checked(surviving_exit(PyObject_CallOneArg, listener.ptr(), argument.ptr()));
    };
  }

 private:
  /// Reports come twenty times a second.
  static constexpr unsigned reports_per_signal_check = 3;

  static bool restore(PyThreadState* thread) {
    PyEval_RestoreThread(thread);
    return true;
  }
  static void lock(PyThreadState* thread) { surviving_exit(restore, thread); }

  PyThreadState* thread_;
  mutable unsigned reports_ = 0;
};

}  // namespace einloom::python
