#include "cpu/panel/flat_index.hpp"

#include <algorithm>
#include <utility>

namespace einloom::detail::cpu::panel {

FlatIndex::FlatIndex(std::vector<Mode> modes, std::int64_t strip) : modes_(std::move(modes)) {
  for (const Mode& mode : modes_) extent_ *= mode.extent;
  if (modes_.size() < 2) modes_.resize(2);
  strip_ = strip != 0 ? std::min(strip, modes_[0].extent) : modes_[0].extent;
}

std::int64_t FlatIndex::gap(Role role) const {
  return modes_[0].stride[role] != 1 && modes_[1].stride[role] == 1 ? strip_ : 1;
}

std::int64_t FlatIndex::run(Role role) const {
  if (gap(role) != 1) return modes_[1].extent;
  if (strip_ < modes_[0].extent) return modes_[0].stride[role] == 1 ? strip_ : 1;
  std::int64_t length = 1;
  for (const Mode& mode : modes_) {
    if (mode.stride[role] != length) break;
    length *= mode.extent;
  }
  return length;
}

FlatIndex::Row FlatIndex::row_from(Role role, std::int64_t value) const {
  const Mode &first = modes_[0], &second = modes_[1];
  const std::int64_t plane = first.extent * second.extent, in_plane = value % plane;
  const std::int64_t start = in_plane / (strip_ * second.extent) * strip_;
  const std::int64_t width = std::min(strip_, first.extent - start);
  const std::int64_t in_strip = in_plane - start * second.extent;
  Row row{.offset = (start + in_strip % width) * first.stride[role] +
                    in_strip / width * second.stride[role],
          .length = width - in_strip % width};
  value /= plane;
  for (auto mode = modes_.begin() + 2; value != 0; value /= mode++->extent)
    row.offset += value % mode->extent * mode->stride[role];
  return row;
}

std::int64_t FlatIndex::offset(Role role, std::int64_t value) const {
  return row_from(role, value).offset;
}

Table<Spot> FlatIndex::list(Role role, std::int64_t element_bytes, Range values, Spot* table,
                            std::int64_t gap) const {
  const std::int64_t count = values.size(), step = modes_[0].stride[role] * element_bytes;
  for (std::int64_t i = 0; i < count;) {
    const Row row = row_from(role, values.begin + i);
    for (std::int64_t n = 0; n < row.length && i < count; ++n)
      table[i++].offset = row.offset * element_bytes + n * step;
  }
  for (std::int64_t i = count - 1; i >= 0; --i) {
    const bool goes_on =
        i + gap < count && table[i + gap].offset == table[i].offset + element_bytes;
    table[i].run = goes_on ? table[i + gap].run + 1 : 1;
  }
  return {table, count};
}

}  // namespace einloom::detail::cpu::panel
