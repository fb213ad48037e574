#include "cpu/runtime/processors.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>

#include "core/affinity.hpp"
#include "core/lazy.hpp"
#include "core/limits.hpp"

namespace einloom::detail::cpu {

int usable_processors() {
  static constinit Once<int> quota;
  return std::min(process_cores(), quota.get([] {
    const double cpus = std::ceil(read_cgroup_limits().cpus.value_or(INT_MAX));
    return static_cast<int>(std::clamp<double>(cpus, 1, INT_MAX));
  }));
}

std::optional<int> threads_in_environment() {
  for (const char* name : {"EINLOOM_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = std::getenv(name);
    const long count = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
    if (count > 0) return static_cast<int>(std::min<long>(count, INT_MAX));
  }
  return std::nullopt;
}

}  // namespace einloom::detail::cpu
