#pragma once

// What the machine, and any container around this process, lets us use.

#include <cstddef>
#include <optional>
#include <string>

namespace einloom::detail {

struct CgroupLimits {
  std::optional<std::size_t> memory_bytes;
  std::optional<double> cpus;  ///< the quota over its period: 1.5 is one and a half cores
};

/// The tightest limits on the way from the process's control group to the root, under cgroup v1
/// or v2. The paths are parameters so that tests can supply a tree.
CgroupLimits read_cgroup_limits(const std::string& membership = "/proc/self/cgroup",
                                const std::string& mount = "/sys/fs/cgroup");

/// The lesser of physical memory and the control group's limit. Read once.
std::size_t memory_capacity();

/// The lesser of the limits that `ulimit -v` and `ulimit -d` set, or SIZE_MAX.
std::size_t address_space_limit() noexcept;

}  // namespace einloom::detail
