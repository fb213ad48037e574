#include <einloom/layout.hpp>

#include <ostream>
#include <utility>

#include "core/message.hpp"
#include "core/reach.hpp"

namespace einloom {
namespace {

using detail::fail;
using detail::format_list;

/// Zero extents are left out of the overflow check, so that dense strides always fit too.
std::int64_t count_elements(const Shape& shape) {
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("layout: shape ", format_list(shape), " has the negative extent ", extent);
    empty |= extent == 0;
    if (extent != 0 && __builtin_mul_overflow(count, extent, &count)) {
      fail("layout: the number of elements in shape ", shape, " does not fit in 64 bits");
    }
  }
  return empty ? 0 : count;
}

}  // namespace

Layout::Layout(Shape shape)
    : shape_(std::move(shape)), strides_(shape_), size_(count_elements(shape_)) {
  std::int64_t stride = 1;
  for (std::size_t mode = rank(); mode-- > 0;) {
    strides_[mode] = stride;
    if (shape_[mode] != 0) stride *= shape_[mode];
  }
}

Layout::Layout(Shape shape, Strides strides, std::int64_t offset)
    : shape_(std::move(shape)),
      strides_(std::move(strides)),
      offset_(offset),
      size_(count_elements(shape_)) {
  if (strides_.size() != rank()) {
    fail("layout: shape ", shape_, " has rank ", rank(), " but strides ", format_list(strides_),
         " have rank ", strides_.size());
  }
  detail::reach(*this);
}

Layout Layout::column_major(Shape shape) {
  Layout layout(std::move(shape));
  std::int64_t stride = 1;
  for (std::size_t mode = 0; mode < layout.rank(); ++mode) {
    layout.strides_[mode] = stride;
    if (layout.shape_[mode] != 0) stride *= layout.shape_[mode];
  }
  return layout;
}

bool Layout::is_contiguous() const noexcept {
  if (size_ == 0) return true;
  std::int64_t stride = 1;
  for (std::size_t mode = rank(); mode-- > 0;) {
    if (shape_[mode] != 1 && strides_[mode] != stride) return false;
    stride *= shape_[mode];
  }
  return true;
}

std::string to_string(const Layout& layout) {
  std::string text = detail::concat(layout.shape(), " strides ", format_list(layout.strides()));
  return layout.offset() == 0 ? text : detail::concat(text, " offset ", layout.offset());
}

std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  return out << to_string(layout);
}

detail::Reach detail::reach(const Layout& layout) {
  if (layout.size() == 0) return {};
  Reach range{layout.offset(), 0};
  bool overflow = __builtin_add_overflow(layout.offset(), 1, &range.end);
  for (std::size_t mode = 0; mode < layout.rank(); ++mode) {
    std::int64_t step = 0;
    overflow |= __builtin_mul_overflow(layout.shape()[mode] - 1, layout.strides()[mode], &step);
    std::int64_t& edge = step < 0 ? range.begin : range.end;
    overflow |= __builtin_add_overflow(edge, step, &edge);
  }
  std::int64_t span = 0;
  if (overflow || __builtin_sub_overflow(range.end, range.begin, &span)) {
    fail("layout: the positions of ", layout, " do not fit in 64 bits");
  }
  return range;
}

}  // namespace einloom
