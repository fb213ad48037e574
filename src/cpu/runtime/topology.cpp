#include "cpu/runtime/topology.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <utility>

#include "core/affinity.hpp"
#include "core/lazy.hpp"
#include "core/message.hpp"

namespace einloom::detail::cpu {
namespace {

// From a file such as "0-3,8". Empty if there is none.
std::vector<int> read_list(const std::string& path) {
  std::vector<int> members;
  std::ifstream in(path);
  for (int first = 0; in >> first; in.ignore()) {
    int last = first;
    if (in.peek() == '-') in.ignore() >> last;
    for (int i = std::max(first, 0); i <= std::min(last, CPU_SETSIZE - 1); ++i)
      members.push_back(i);
  }
  return members;
}

// Linux lists a processor's caches from the nearest outwards.
std::vector<int> sharers_of_last_cache(const std::string& root, int processor) {
  std::vector<int> last;
  for (int index = 0;; ++index) {
    std::vector<int> sharers =
        read_list(concat(root, "/cpu/cpu", processor, "/cache/index", index, "/shared_cpu_list"));
    if (sharers.empty()) return last;
    last = std::move(sharers);
  }
}

}  // namespace

Topology read_topology(std::span<const int> processors, const std::string& root) {
  std::map<int, int> node_of, cache_of;
  for (const int node : read_list(root + "/node/online")) {
    for (const int processor : read_list(concat(root, "/node/node", node, "/cpulist")))
      node_of[processor] = node;
  }
  Topology topology{.caches = 0};
  std::map<std::pair<int, int>, int> domains;
  for (const int processor : processors) {
    if (!cache_of.contains(processor)) {
      for (const int sharer : sharers_of_last_cache(root, processor))
        cache_of[sharer] = topology.caches;
      if (!cache_of.contains(processor)) return {};
      ++topology.caches;
    }
    const auto domain =
        domains.try_emplace({cache_of[processor], node_of[processor]}, domains.size()).first;
    topology.domain_of.resize(std::max<std::size_t>(topology.domain_of.size(), processor + 1));
    topology.domain_of[processor] = domain->second;
  }
  topology.domains = static_cast<int>(domains.size());
  return domains.empty() ? Topology{} : topology;
}

const Topology& this_topology() {
  static constinit LazyStatic<const Topology> topology;
  return topology.get([] { return read_topology(list_process_cores()); });
}

int current_domain() {
  const std::vector<int>& domain_of = this_topology().domain_of;
  const int processor = sched_getcpu();
  return processor >= 0 && processor < std::ssize(domain_of) ? domain_of[processor] : 0;
}

}  // namespace einloom::detail::cpu
