#pragma once

// Packing from memory would wait for each line. So a thread lists the lines of what will be packed
// next, and its micro-kernel fetches them behind the arithmetic.

#include <algorithm>
#include <cstdint>
#include <span>

#include "cpu/common/cursor.hpp"
#include "cpu/kernels/panels.hpp"

namespace einloom::detail::cpu::panel {

class Lookahead {
 public:
  /// What does not fit in `room` is not fetched.
  explicit Lookahead(std::span<const char*> room) : room_(room) {}

  /// Adds a block, in which `inner` has runs of neighbours at this `gap`.
  void add(const char* data, Table<Spot> inner, std::int64_t gap, Table<Spot> outer,
           std::int64_t element_bytes) {
    const std::size_t first = count_;
    for (std::int64_t i = 0; i < inner.count && outer.count != 0; ++i) {
      const Spot spot = inner.entries[i];
      if (i >= gap && inner.entries[i - gap].run > 1) continue;
      const char* const begin = data + outer.entries[0].offset + spot.offset;
      // One more line, since other runs may lie differently in theirs.
      const std::int64_t last = spot.run * element_bytes - 1 + line_bytes - upcoming_bytes;
      for (std::int64_t at = 0; at < last + upcoming_bytes && count_ < room_.size();
           at += upcoming_bytes)
        room_[count_++] = begin + std::max<std::int64_t>(0, std::min(at, last));
    }
    const std::span model = room_.subspan(first, count_ - first);
    for (std::int64_t i = 1; i < outer.count && count_ + model.size() <= room_.size(); ++i) {
      const std::int64_t distance = outer.entries[i].offset - outer.entries[0].offset;
      std::ranges::transform(model, &room_[count_], [=](const char* at) { return at + distance; });
      count_ += model.size();
    }
  }

  Table<const char*> share(std::int64_t parts, std::int64_t part) const {
    const Range range = Range::share(static_cast<std::int64_t>(count_), parts, part);
    return {room_.data() + range.begin, range.size()};
  }

 private:
  std::span<const char*> room_;
  std::size_t count_ = 0;
};

}  // namespace einloom::detail::cpu::panel
