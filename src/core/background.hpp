#pragma once

#include <pthread.h>

#include <optional>

namespace einloom::detail {

/// Starts a detached thread that owes nothing to its creator: it may run on any of the process's
/// cores, and leaves signals to the program's own threads. Nothing if the system has none to give.
std::optional<pthread_t> start_in_background(void* (*function)(void*), void* argument) noexcept;

}  // namespace einloom::detail
