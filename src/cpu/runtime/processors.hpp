#pragma once

// How many threads the environment allows.

#include <optional>

namespace einloom::detail::cpu {

/// The lesser of `process_cores()` and the cgroup quota; at least 1.
int usable_processors();

/// EINLOOM_NUM_THREADS, else OMP_NUM_THREADS. A value that does not open with a positive number
/// counts as unset.
std::optional<int> threads_in_environment();

}  // namespace einloom::detail::cpu
