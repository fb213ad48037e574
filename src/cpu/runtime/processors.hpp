#pragma once

// How many threads the environment allows.

namespace einloom::detail::cpu {

/// The lesser of the affinity mask and the cgroup quota; at least 1.
int usable_processors();

/// EINLOOM_NUM_THREADS, else OMP_NUM_THREADS, else `usable_processors()`. A value that does not
/// open with a positive number counts as unset.
int default_thread_count();

}  // namespace einloom::detail::cpu
