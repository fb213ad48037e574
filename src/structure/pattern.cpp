#include "structure/pattern.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace einloom::detail {
namespace {

/// Keys of up to this range are ranked through a table, and others by sorting.
std::uint64_t table_limit(std::size_t keys) { return 8 * keys + 512; }

/// Replaces each key, which is below `range`, by its rank among the distinct ones, and counts
/// those.
std::uint64_t rank_keys(std::vector<std::uint64_t>& keys, std::uint64_t range) {
  std::uint32_t count = 0;
  if (range <= table_limit(keys.size())) {
    std::vector<std::uint32_t> ranks(range);
    for (const std::uint64_t key : keys) ranks[key] = 1;
    for (std::uint32_t& rank : ranks) count += std::exchange(rank, count);
    for (std::uint64_t& key : keys) key = ranks[key];
    return count;
  }
  std::vector<std::pair<std::uint64_t, std::size_t>> sorted(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) sorted[i] = {keys[i], i};
  std::ranges::sort(sorted);
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    count += i == 0 || sorted[i].first != sorted[i - 1].first;
    keys[sorted[i].second] = count - 1;
  }
  return count;
}

}  // namespace

std::vector<std::int64_t> starts_of(std::vector<std::int64_t> extents) {
  std::exclusive_scan(extents.begin(), extents.end(), extents.begin(), std::int64_t{0});
  return extents;
}

int Pattern::axis_of(LabelId label) const {
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? -1 : static_cast<int>(found - labels.begin());
}

double Pattern::elements(std::int32_t block, const Sections& sections) const {
  double product = 1;
  auto label = labels.begin();
  for (const std::int32_t section : of(block)) product *= sections[*label++][section];
  return product;
}

double Pattern::density(const Sections& sections) const {
  double places = 1;
  for (const LabelId label : labels) places *= sections[label].size();
  return blocks / std::max(places, 1.0);
}

LabelIds labels_in(const Pattern& pattern, LabelIds labels, bool are_in) {
  std::erase_if(labels, [&](LabelId label) { return (pattern.axis_of(label) >= 0) != are_in; });
  return labels;
}

// The sections are the digits of a key, which is ranked whenever its range would outgrow a table.
Numbering::Numbering(std::initializer_list<const Pattern*> patterns, const LabelIds& labels,
                     const Sections& sections) {
  firsts_.reserve(patterns.size() + 1);
  for (const Pattern* pattern : patterns)
    firsts_.push_back(firsts_.back() + (pattern != nullptr ? pattern->blocks : 0));
  std::vector<std::uint64_t> keys(firsts_.back());
  if (keys.empty()) return;
  std::uint64_t range = 1;
  for (const LabelId label : labels) {
    const std::uint64_t radix = sections[label].size();
    if (range > 1 && range > table_limit(keys.size()) / radix) range = rank_keys(keys, range);
    range *= radix;
    std::uint64_t* key = keys.data();
    for (const Pattern* pattern : patterns) {
      if (pattern == nullptr) continue;
      const std::size_t rank = pattern->labels.size(), end = pattern->coordinates.size();
      for (std::size_t at = pattern->axis_of(label); at < end; at += rank, ++key)
        *key = *key * radix + pattern->coordinates[at];
    }
  }
  count_ = static_cast<std::int32_t>(rank_keys(keys, range));
  numbers_.assign(keys.begin(), keys.end());
}

void Buckets::fill(const auto& items, std::span<const std::int32_t> keys) {
  for (const std::int32_t item : items) {
    if (keys[item] >= 0) ++firsts_[keys[item] + 2];
  }
  std::partial_sum(firsts_.begin(), firsts_.end(), firsts_.begin());
  items_.resize(firsts_.back());
  for (const std::int32_t item : items) {
    if (keys[item] >= 0) items_[firsts_[keys[item] + 1]++] = item;
  }
}

Buckets::Buckets(std::span<const std::int32_t> keys, std::int32_t count) : firsts_(count + 2) {
  fill(std::views::iota(0, static_cast<std::int32_t>(keys.size())), keys);
}

Buckets::Buckets(std::span<const std::int32_t> items, std::span<const std::int32_t> keys,
                 std::int32_t count)
    : firsts_(count + 2) {
  fill(items, keys);
}

}  // namespace einloom::detail
