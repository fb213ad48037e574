#include <einloom/shape.hpp>

#include <algorithm>
#include <ostream>

#include "core/message.hpp"

namespace einloom {

void Shape::spill(std::size_t count) {
  if (count > max_rank) detail::fail("shape: rank ", count, " is above the limit of ", max_rank);
  if (heap_ != nullptr) return;
  heap_ = new std::int64_t[max_rank];
  std::copy_n(local_.entries, inline_rank, heap_);
}

std::string to_string(const Shape& shape) {
  return shape.empty() ? "()" : detail::join(shape, "x");
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace einloom
