#include "cpu/runtime/processors.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>

#include "core/limits.hpp"

namespace einloom::detail::cpu {
namespace {

long affinity() {
#if defined(__linux__)
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

}  // namespace

int usable_processors() {
  const double quota = std::ceil(read_cgroup_limits().cpus.value_or(INT_MAX));
  return static_cast<int>(std::max(1.0, std::min<double>(affinity(), quota)));
}

int default_thread_count() {
  for (const char* name : {"EINLOOM_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = std::getenv(name);
    const long count = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
    if (count > 0) return static_cast<int>(std::min<long>(count, INT_MAX));
  }
  return usable_processors();
}

}  // namespace einloom::detail::cpu
