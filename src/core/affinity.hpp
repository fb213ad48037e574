#pragma once

// The cores that the process may use.
//
// Linux has a mask only for each thread, and a new thread inherits its creator's. But the thread
// that happens to call first may have been pinned to one core, by its program or by OpenMP, and
// that says nothing about the others.

#include <pthread.h>

#include <vector>

namespace einloom::detail {

/// How many cores the main thread, the caller and OpenMP's places cover. If that is fewer than when
/// the library was loaded, the pinning may be temporary, so it looks again when a caller has more.
/// It never falls.
int process_cores();

/// Their numbers. Empty if the system does not tell.
std::vector<int> list_process_cores();

/// Lets a thread of ours run on all of those cores.
void unpin(pthread_t thread);

}  // namespace einloom::detail
