#include "core/arena.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <utility>
#include <vector>

#include "core/checked.hpp"

namespace einloom::detail {
namespace {

/// How many of the largest blocks are fitted tightly, which takes quadratic time.
constexpr std::size_t max_fitted_blocks = 384;

std::size_t end_of(const ArenaBlock& block) { return saturating_add(block.offset, block.bytes); }

/// Puts each block, in the order given, into the lowest gap that those before it have left.
std::size_t fit(std::span<ArenaBlock* const> blocks) {
  std::vector<ArenaBlock> placed;  // by offset
  placed.reserve(blocks.size());
  std::size_t end = 0;
  for (ArenaBlock* block : blocks) {
    block->offset = 0;
    for (const ArenaBlock& other : placed) {
      if (other.first_step > block->last_step || other.last_step < block->first_step) continue;
      if (end_of(*block) <= other.offset) break;
      block->offset = std::max(block->offset, end_of(other));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &ArenaBlock::offset), *block);
    end = std::max(end, end_of(*block));
  }
  return end;
}

/// Gives each block, in order of time, the smallest vacated region that holds it, or a new one.
std::size_t recycle(std::span<ArenaBlock* const> blocks, std::size_t end) {
  using Region = std::pair<std::size_t, std::size_t>;  // bytes, offset
  using Lease = std::pair<int, Region>;                // until which step
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> leases;
  std::multimap<std::size_t, std::size_t> vacant;
  for (ArenaBlock* block : blocks) {
    for (; !leases.empty() && leases.top().first < block->first_step; leases.pop()) {
      vacant.insert(leases.top().second);
    }
    Region region{block->bytes, end};
    if (const auto found = vacant.lower_bound(block->bytes); found != vacant.end()) {
      region = *found;
      vacant.erase(found);
    } else {
      end = saturating_add(end, block->bytes);
    }
    block->offset = region.second;
    leases.emplace(block->last_step, region);
  }
  return end;
}

}  // namespace

std::size_t place_blocks(std::span<ArenaBlock> blocks) {
  std::vector<ArenaBlock*> order;
  order.reserve(blocks.size());
  for (ArenaBlock& block : blocks) order.push_back(&block);
  std::ranges::sort(order, [](const ArenaBlock* a, const ArenaBlock* b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });
  const auto large = std::span(order).first(std::min(order.size(), max_fitted_blocks));
  const auto small = std::span(order).subspan(large.size());
  std::ranges::sort(small);
  return recycle(small, fit(large));
}

}  // namespace einloom::detail
