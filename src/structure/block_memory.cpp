#include "structure/block_memory.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "problem/group.hpp"
#include "structure/sparse_tensor.hpp"

namespace einloom::detail {
namespace {

using Stretch = BlockMemory::Stretch;

/// A block as a run of memory that is repeated along some axes, with rising strides in bytes.
struct Runs {
  Stretch first;
  std::span<const BlockAxis> repeats;
};

/// Calls `f(runs)` for each block that has any elements.
void for_each_block(const SparseTensor& tensor, const auto& f) {
  const BlockStructure& structure = *tensor.structure;
  const auto size = static_cast<std::int64_t>(size_of(tensor.dtype));
  std::array<std::int64_t, max_rank> extents, strides;
  std::vector<BlockAxis> axes;
  for (std::int32_t block = 0; block < structure.blocks; ++block) {
    structure.get_layout(block, extents.data(), strides.data());
    if (std::count(extents.begin(), extents.begin() + structure.rank(), 0) != 0) continue;
    auto begin = reinterpret_cast<std::uintptr_t>(tensor.data(block));
    axes.clear();
    for (std::size_t mode = structure.rank(); mode-- > 0;) {
      if (extents[mode] == 1) continue;
      if (strides[mode] < 0) begin += (extents[mode] - 1) * strides[mode] * size;
      axes.push_back({extents[mode], std::abs(strides[mode]) * size});
    }
    std::ranges::sort(axes, {}, &BlockAxis::stride);
    std::span<const BlockAxis> repeats = axes;
    std::int64_t length = size;
    for (; !repeats.empty() && repeats[0].stride == length; repeats = repeats.subspan(1))
      length *= repeats[0].extent;
    f(Runs{{begin, begin + length}, repeats});
  }
}

void list_runs(Runs runs, std::vector<Stretch>& list) {
  if (runs.repeats.empty()) return list.push_back(runs.first);
  const auto [extent, stride] = runs.repeats.back();
  runs.repeats = runs.repeats.first(runs.repeats.size() - 1);
  // Two are enough to show a broadcast, however long it is.
  for (std::int64_t i = stride == 0 ? 2 : extent; i > 0; --i) {
    list_runs(runs, list);
    runs.first = {runs.first.begin + stride, runs.first.end + stride};
  }
}

/// Sorts the stretches and joins those that meet or touch. Returns whether any met.
bool merge(std::vector<Stretch>& stretches) {
  if (stretches.empty()) return false;
  std::ranges::sort(stretches, {}, &Stretch::begin);
  bool have_met = false;
  auto last = stretches.begin();
  for (const Stretch& next : std::span(stretches).subspan(1)) {
    have_met |= next.begin < last->end;
    if (next.begin > last->end) {
      *++last = next;
    } else {
      last->end = std::max(last->end, next.end);
    }
  }
  stretches.erase(last + 1, stretches.end());
  return have_met;
}

}  // namespace

BlockMemory::BlockMemory(const SparseTensor& tensor) {
  for_each_block(tensor, [&](Runs runs) {
    std::uintptr_t& end = runs.first.end;
    for (const auto [extent, stride] : runs.repeats) {
      is_tangled_ |= runs.first.begin + stride < end;
      end += (extent - 1) * stride;
    }
    stretches_.push_back(runs.first);
  });
  is_tangled_ |= merge(stretches_);
  stretches_.shrink_to_fit();
}

bool BlockMemory::may_meet(const BlockMemory& other) const {
  auto x = stretches_.begin(), y = other.stretches_.begin();
  while (x != stretches_.end() && y != other.stretches_.end()) {
    if (x->begin < y->end && y->begin < x->end) return true;
    x->end <= y->begin ? ++x : ++y;
  }
  return false;
}

bool BlockMemory::overlaps_itself(const SparseTensor& tensor) const {
  return is_tangled_ && overlaps_.get([&] {
    std::vector<Stretch> all;
    for_each_block(tensor, [&](const Runs& runs) { list_runs(runs, all); });
    return merge(all);
  });
}

}  // namespace einloom::detail
