#pragma once

// Which processors can share data cheaply. A *domain* is those that have one last-level cache and
// one NUMA node.

#include <span>
#include <string>
#include <vector>

namespace einloom::detail::cpu {

struct Topology {
  int domains = 1;
  int caches = 1;              ///< fewer than the domains where one cache spans several nodes
  std::vector<int> domain_of;  ///< by processor; 0 for one that is not listed
};

/// That of these processors, from Linux's description under `root`. If any of their caches cannot
/// be read, there is one domain.
Topology read_topology(std::span<const int> processors,
                       const std::string& root = "/sys/devices/system");

/// That of the process's cores, as they were on the first call.
const Topology& this_topology();

/// The domain in which the calling thread is running now.
int current_domain();

}  // namespace einloom::detail::cpu
