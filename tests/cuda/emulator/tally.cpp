#include "cuda/emulator/tally.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <unordered_map>
#include <vector>

namespace einloom::emulator {
namespace {

constexpr std::size_t warp_size = 32;
constexpr std::size_t banks = 32;
constexpr std::size_t bank_bytes = 4;
constexpr std::size_t sector_bytes = 32;
/// A sample is this many blocks, or fewer that have made this many accesses.
constexpr unsigned most_blocks = 12;
constexpr std::int64_t most_accesses = 200'000;

/// One instruction's accesses by the running warp. The nth of each lane go together.
struct Site {
  std::source_location where;
  std::size_t bytes;
  std::array<std::vector<std::size_t>, warp_size> offsets;
};

struct Counter {
  Tally tally;
  std::vector<Site> sites;
  std::unordered_map<std::uintptr_t, std::uint32_t> used_of_sector;  // a bit for each byte
  std::int64_t accesses = 0;
};

Counter* counter = nullptr;

/// Lanes are served in groups that ask for a row of banks. Those that want one word share it.
void count_conflicts(const Site& site, std::size_t nth) {
  const std::size_t words = std::max<std::size_t>(1, site.bytes / bank_bytes);
  for (std::size_t first = 0; first < warp_size; first += banks / words) {
    std::vector<std::size_t> wanted;
    for (std::size_t lane = first; lane < first + banks / words; ++lane) {
      if (nth < site.offsets[lane].size()) wanted.push_back(site.offsets[lane][nth] / bank_bytes);
    }
    if (wanted.empty()) continue;
    std::ranges::sort(wanted);
    wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
    std::array<int, banks> queue{};
    for (const std::size_t word : wanted) ++queue[word % banks];
    ++counter->tally.requests;
    if (const int repeats = std::ranges::max(queue) - 1; repeats > 0) {
      const std::string file = std::filesystem::path(site.where.file_name()).filename();
      counter->tally.conflicts[file + ':' + std::to_string(site.where.line())] += repeats;
    }
  }
}

}  // namespace

Tally tally_of(const std::function<void()>& work) {
  struct Active : Counter {
    Active() { counter = this; }
    ~Active() { counter = nullptr; }
  } active;
  work();
  return active.tally;
}

bool is_tallying() { return counter != nullptr; }

bool has_enough(unsigned blocks_run) {
  if (blocks_run == 0) counter->accesses = 0;
  return blocks_run == most_blocks || counter->accesses > most_accesses;
}

void note_shared(unsigned lane, std::size_t offset, std::size_t bytes,
                 const std::source_location& where) {
  std::vector<Site>& sites = counter->sites;
  auto site = std::ranges::find_if(sites, [&](const Site& known) {
    return known.where.line() == where.line() && known.where.column() == where.column() &&
           known.where.function_name() == where.function_name() && known.bytes == bytes;
  });
  if (site == sites.end()) site = sites.insert(site, {where, bytes});
  site->offsets[lane].push_back(offset);
  ++counter->accesses;
}

void note_fetch(const void* address, std::size_t bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  const std::uint64_t used = ((std::uint64_t{1} << bytes) - 1) << first % sector_bytes;
  counter->used_of_sector[first / sector_bytes] |= static_cast<std::uint32_t>(used);
  ++counter->accesses;
}

void settle_warp() {
  for (const Site& site : counter->sites) {
    const auto& busiest =
        *std::ranges::max_element(site.offsets, {}, &std::vector<std::size_t>::size);
    for (std::size_t nth = 0; nth < busiest.size(); ++nth) count_conflicts(site, nth);
  }
  counter->sites.clear();
}

void settle_block() {
  for (const auto& [sector, used] : counter->used_of_sector) {
    counter->tally.used_bytes += std::popcount(used);
    counter->tally.fetched_bytes += sector_bytes;
  }
  counter->used_of_sector.clear();
}

}  // namespace einloom::emulator
