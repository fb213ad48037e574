#include "problem/partition.hpp"

#include <cassert>
#include <utility>

namespace einloom::detail {
namespace {

/// Takes the bit for this cut, if it has one, off the low end of a shape's number.
bool is_short(const Cut& cut, std::size_t& shape) {
  return cut.is_ragged() && std::exchange(shape, shape / 2) % 2 != 0;
}

}  // namespace

void Partition::add(const Cut& cut) {
  assert(cuts_.size() < max_cuts && cut.width >= 1 && cut.width <= cut.extent);
  assert(!cut.is_summed || cuts_.empty() || cuts_.back().is_summed);
  cuts_.push_back(cut);
  parts_ = saturating_mul(parts_, cut.ranges());
  if (cut.is_summed) terms_ = parts_;
  if (cut.is_ragged()) shapes_ *= 2;
}

std::int64_t Partition::parts_of_shape(std::size_t shape) const {
  std::int64_t count = 1;
  for (const Cut& cut : cuts_) {
    if (!is_short(cut, shape)) count = saturating_mul(count, cut.extent / cut.width);
  }
  return count;
}

std::vector<std::int64_t> Partition::extents(std::size_t shape,
                                             std::vector<std::int64_t> whole) const {
  for (const Cut& cut : cuts_)
    whole[cut.mode] = is_short(cut, shape) ? cut.extent % cut.width : cut.width;
  return whole;
}

CutSet Part::select(std::int64_t number) {
  // Mostly the first cut just moves on to another full range, which takes no division.
  if (std::exchange(number_, number) + 1 == number && !cuts_.empty() &&
      cuts_[0].extent - (range_[0] + 1) * cuts_[0].width >= cuts_[0].width) {
    ++range_[0];
    return 1;
  }
  CutSet moved = 0;
  shape_ = 0;
  std::size_t short_bit = 1;
  for (std::size_t i = 0; i < cuts_.size(); ++i) {
    const std::int64_t ranges = cuts_[i].ranges();
    const std::int64_t range = number % ranges;
    number /= ranges;
    if (std::exchange(range_[i], range) != range) moved |= CutSet{1} << i;
    if (!cuts_[i].is_ragged()) continue;
    if (range == ranges - 1) shape_ |= short_bit;
    short_bit *= 2;
  }
  return moved;
}

}  // namespace einloom::detail
