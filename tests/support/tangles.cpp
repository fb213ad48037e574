#include "support/tangles.hpp"

#include <algorithm>
#include <cstdlib>

namespace einloom::test {
namespace {

// With the offset that puts its lowest element first in the storage.
Layout placed(const Shape& shape, const Strides& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    offset -= std::min<std::int64_t>(0, strides[axis] * (shape[axis] - 1));
  return {shape, strides, offset};
}

bool can_tangle(const Layout& layout) { return layout.rank() >= 2 && layout.size() > 0; }

}  // namespace

Layout tied(const Layout& layout, std::size_t axis, std::size_t like) {
  Strides strides = layout.strides();
  strides[axis] = strides[like];
  return placed(layout.shape(), strides);
}

// Strides of n and n + 1 first meet after n steps of the second, whose extent is n.
Layout interleaved(const Layout& layout) {
  if (!can_tangle(layout)) return layout;
  const Shape& shape = layout.shape();
  std::size_t longer = shape.size() - 1, shorter = shape.size() - 2;
  if (shape[longer] < shape[shorter]) std::swap(longer, shorter);
  const std::int64_t n = shape[shorter];
  Strides strides = shape;
  strides[longer] = n;
  strides[shorter] = n + 1;
  std::int64_t span = n * (shape[longer] + n);
  for (std::size_t axis = shape.size() - 2; axis-- > 0; span *= shape[axis]) strides[axis] = span;
  return {shape, strides};
}

Layout tangled(const Layout& layout, Random& random) {
  if (!can_tangle(layout)) return layout;
  if (random.chance(0.15)) return interleaved(layout);
  const auto last = static_cast<std::int64_t>(layout.rank()) - 1;
  Strides strides = layout.strides();
  for (auto changes = random.integer(1, last); changes > 0; --changes) {
    const std::int64_t axis = random.integer(0, last);
    // Most often the innermost, since that is where vectors run.
    const std::int64_t like = random.chance(0.5) ? last : random.integer(0, last);
    const std::int64_t hop = random.chance(0.6) ? 1 : random.integer(2, layout.shape()[like] + 1);
    const std::int64_t stride = std::abs(layout.strides()[like]) * hop;
    // A long axis with an outer stride would spread a small tensor over gigabytes.
    if (axis == like || stride * layout.shape()[axis] > 8 * layout.size()) continue;
    strides[axis] = random.chance(0.2) ? -stride : stride;
  }
  return placed(layout.shape(), strides);
}

}  // namespace einloom::test
