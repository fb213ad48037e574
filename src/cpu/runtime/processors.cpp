#include "cpu/runtime/processors.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace einloom::detail::cpu {
namespace {

using Text = std::array<char, 4096>;

/// The start of a file, or an empty string.
Text read_file(const char* path) {
  Text text{};
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  if (read(file, text.data(), text.size() - 1) < 0) text[0] = '\0';
  close(file);
  return text;
}

/// Version 2 writes "quota period", or "max period"; version 1 has a file for each, and -1.
long processors_in(const char* quota_text, const char* period_text = nullptr) {
  char* rest = nullptr;
  const long quota = std::strtol(quota_text, &rest, 10);
  const long period = std::strtol(period_text != nullptr ? period_text : rest, nullptr, 10);
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT_MAX;
}

Text read_group_file(const char* mount, std::string_view group, const char* name) {
  Text path;
  std::snprintf(path.data(), path.size(), "/sys/fs/cgroup%s%.*s/%s", mount,
                static_cast<int>(group.size()), group.data(), name);
  return read_file(path.data());
}

/// The tightest quota from this process's group up to the root.
template <class Quota>
long tightest(std::string_view memberships, std::string_view tag, Quota quota_of) {
  std::string_view group = "";
  if (const auto start = memberships.find(tag); start != std::string_view::npos) {
    group = memberships.substr(start + tag.size());
    group = group.substr(0, group.find('\n'));
  }
  long limit = quota_of("");
  for (; group.starts_with('/'); group = group.substr(0, group.rfind('/'))) {
    limit = std::min(limit, quota_of(group));
  }
  return limit;
}

long cgroup_quota() {
  const Text memberships = read_file("/proc/self/cgroup");
  const long version_2 = tightest(memberships.data(), "0::", [](std::string_view group) {
    return processors_in(read_group_file("", group, "cpu.max").data());
  });
  const long version_1 = tightest(memberships.data(), ":cpu,cpuacct:", [](std::string_view group) {
    return processors_in(read_group_file("/cpu", group, "cpu.cfs_quota_us").data(),
                         read_group_file("/cpu", group, "cpu.cfs_period_us").data());
  });
  return std::min(version_1, version_2);
}

long affinity() {
#if defined(__linux__)
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

}  // namespace

int usable_processors() {
  return static_cast<int>(std::max(1L, std::min(affinity(), cgroup_quota())));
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
