#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

#include "cpu/runtime/threads.hpp"

namespace einloom::detail::cpu {

/// Rounding and flush-to-zero modes, which each thread has for itself.
struct FloatModes {
#if defined(__x86_64__)
  static std::uint64_t get() { return __builtin_ia32_stmxcsr() & ~exception_flags; }
  static void set(std::uint64_t modes) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(modes)); }
  static constexpr unsigned exception_flags = 0x3f;
#elif defined(__aarch64__)
  static std::uint64_t get() {
    std::uint64_t modes = 0;
    asm volatile("mrs %0, fpcr" : "=r"(modes));
    return modes;
  }
  static void set(std::uint64_t modes) { asm volatile("msr fpcr, %0" : : "r"(modes)); }
#else
  static std::uint64_t get() { return 0; }
  static void set(std::uint64_t) {}
#endif
};

/// Tasks, made fit for anybody's threads: a task has the float modes of the job's maker, so that no
/// result depends on who ran it, and it leaves the thread as it was and throws nothing.
class Job {
 public:
  Job(int tasks, TaskFunction function, const void* context)
      : function_(function), context_(context), tasks_(tasks) {}

  int tasks() const { return tasks_; }

  void run(int task) noexcept {
    const std::uint64_t own_modes = FloatModes::get();
    if (own_modes != float_modes_) FloatModes::set(float_modes_);
    attempt([&] { function_(context_, task); });
    if (own_modes != float_modes_) FloatModes::set(own_modes);
  }

  /// Calls `f`, and keeps the job's first exception.
  template <class F>
  void attempt(const F& f) noexcept {
    try {
      f();
    } catch (...) {
      if (!has_failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  /// Once every task has ended.
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  TaskFunction function_;
  const void* context_;
  std::uint64_t float_modes_ = FloatModes::get();
  int tasks_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
};

}  // namespace einloom::detail::cpu
