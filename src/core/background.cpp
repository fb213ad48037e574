#include "core/background.hpp"

#include <csignal>
#include <cstddef>

#include "core/affinity.hpp"

namespace einloom::detail {
namespace {

/// The C library takes the program's thread-local data out of this too, which can be large.
constexpr std::size_t stack_bytes = 8 << 20;

}  // namespace

std::optional<pthread_t> start_in_background(void* (*function)(void*), void* argument) noexcept {
  // The thread inherits this mask.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, function, argument) == 0;
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (!started) return std::nullopt;
  unpin(thread);
  pthread_detach(thread);
  return thread;
}

}  // namespace einloom::detail
