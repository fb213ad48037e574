#include "core/affinity.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <optional>

#include "core/lazy.hpp"
#include "core/libraries.hpp"

namespace einloom::detail {
namespace {

/// Nothing on a machine with more cores than a `cpu_set_t` holds.
std::optional<cpu_set_t> mask_of(pid_t thread) {
  cpu_set_t mask;
  if (sched_getaffinity(thread, sizeof mask, &mask) != 0) return std::nullopt;
  return mask;
}

int count(const std::optional<cpu_set_t>& mask) {
  return mask ? CPU_COUNT(&*mask) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

const int cores_at_load = count(mask_of(0));

void add_places(const Library& openmp, cpu_set_t& mask) {
  const auto places = openmp.function<int()>("omp_get_num_places");
  const auto size = openmp.function<int(int)>("omp_get_place_num_procs");
  const auto list = openmp.function<void(int, int*)>("omp_get_place_proc_ids");
  if (places == nullptr || size == nullptr || list == nullptr) return;
  std::array<int, CPU_SETSIZE> cores;
  for (int place = 0; place < places() && size(place) <= CPU_SETSIZE; ++place) {
    list(place, cores.data());
    for (int i = 0; i < size(place); ++i) CPU_SET(cores[i], &mask);
  }
}

/// A runtime that is told to bind its threads pins the main one as soon as it is loaded, and is
/// then alone in knowing what the process was given. Python's wheels each bring their own.
cpu_set_t openmp_places() {
  cpu_set_t mask{};
  if (std::ranges::none_of(std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"},
                           [](const char* name) { return std::getenv(name) != nullptr; })) {
    return mask;
  }
  for (const Library& openmp : find_libraries(openmp_names)) {
    if (openmp) add_places(openmp, mask);
  }
  return mask;
}

std::optional<cpu_set_t> process_mask() {
  static constinit Once<cpu_set_t> places;
  const cpu_set_t bound = places.get(openmp_places);
  std::optional<cpu_set_t> mask = mask_of(0);
  if (!mask) return mask;
  if (const std::optional<cpu_set_t> main = mask_of(getpid())) CPU_OR(&*mask, &*mask, &*main);
  CPU_OR(&*mask, &*mask, &bound);
  return mask;
}

}  // namespace

int process_cores() {
  static constinit std::atomic<int> most = 0;
  int known = most.load(std::memory_order_relaxed);
  if (known != 0 && (known >= cores_at_load || known >= count(mask_of(0)))) return known;
  const int now = std::max(count(process_mask()), 1);
  while (known < now && !most.compare_exchange_weak(known, now, std::memory_order_relaxed)) {
  }
  return std::max(known, now);
}

std::vector<int> list_process_cores() {
  std::vector<int> cores;
  const cpu_set_t mask = process_mask().value_or(cpu_set_t{});
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

void unpin(pthread_t thread) {
  // If the system refuses, the thread keeps what it inherited, and is only slower.
  if (const std::optional<cpu_set_t> mask = process_mask())
    pthread_setaffinity_np(thread, sizeof *mask, &*mask);
}

}  // namespace einloom::detail
