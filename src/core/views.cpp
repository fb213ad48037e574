#include "core/views.hpp"

#include <algorithm>

#include "core/message.hpp"

namespace einloom::detail {
namespace {

std::size_t checked_axis(const Layout& layout, std::int64_t axis, std::string_view operation) {
  if (axis < 0 || axis >= static_cast<std::int64_t>(layout.rank())) {
    fail<OutOfRange>(operation, ": there is no axis ", axis, " in shape ", layout.shape());
  }
  return static_cast<std::size_t>(axis);
}

/// `layout` without its modes of extent 1, and with contiguous neighbours fused.
Layout fused(const Layout& layout) {
  Shape shape;
  Strides strides;
  for (std::size_t mode = 0; mode < layout.rank(); ++mode) {
    const std::int64_t extent = layout.shape()[mode];
    const std::int64_t stride = layout.strides()[mode];
    if (extent == 1) continue;
    if (!shape.empty() && strides.back() - stride == (extent - 1) * stride) {
      shape.back() *= extent;
      strides.back() = stride;
    } else {
      shape.push_back(extent);
      strides.push_back(stride);
    }
  }
  return {std::move(shape), std::move(strides)};
}

}  // namespace

Layout reshaped(const Layout& layout, const Shape& shape, std::string_view operation) {
  const Layout dense(shape);
  if (dense.size() != layout.size()) {
    fail(operation, ": shape ", layout.shape(), " has ", layout.size(), " elements but ", shape,
         " has ", dense.size());
  }
  Strides strides = dense.strides();
  if (layout.is_contiguous()) return {shape, std::move(strides), layout.offset()};

  // The new modes, innermost first, must split each fused run exactly.
  const Layout runs = fused(layout);
  std::size_t run = runs.rank() - 1;
  std::int64_t covered = 1;
  for (std::size_t mode = shape.size(); mode-- > 0;) {
    if (shape[mode] == 1) continue;
    if (covered == runs.shape()[run]) {
      --run;
      covered = 1;
    }
    if (runs.shape()[run] % (covered * shape[mode]) != 0) {
      fail(operation, ": ", layout, " cannot be seen as ", shape,
           " without a copy; clone() it first");
    }
    strides[mode] = runs.strides()[run] * covered;
    covered *= shape[mode];
  }
  return {shape, std::move(strides), layout.offset()};
}

Layout window(const Layout& layout, const Shape& shape, std::int64_t offset) {
  const Layout dense(shape);
  if (offset < 0 || offset > layout.size() - dense.size()) {
    fail<OutOfRange>("view: shape ", shape, " from element ", offset, " lies outside the ",
                     layout.size(), " elements of shape ", layout.shape());
  }
  if (dense.size() == layout.size()) return reshaped(layout, shape, "view");
  if (!layout.is_contiguous()) {
    fail("view: ", layout, " is not contiguous, so ", shape,
         " cannot show a part of it; use slice()");
  }
  return {shape, dense.strides(), layout.offset() + offset};
}

Layout permuted(const Layout& layout, const Index& axes) {
  Shape shape;
  Strides strides;
  std::uint64_t seen = 0;
  for (const std::int64_t axis : axes) {
    const std::size_t mode = checked_axis(layout, axis, "permute");
    if ((seen >> mode & 1) != 0) fail("permute: axes ", format_list(axes), " repeat ", axis);
    seen |= std::uint64_t{1} << mode;
    shape.push_back(layout.shape()[mode]);
    strides.push_back(layout.strides()[mode]);
  }
  if (axes.size() != layout.rank()) {
    fail("permute: axes ", format_list(axes), " do not name all ", layout.rank(), " of shape ",
         layout.shape());
  }
  return {std::move(shape), std::move(strides), layout.offset()};
}

Layout sliced(const Layout& layout, std::int64_t axis, std::int64_t start, std::int64_t stop,
              std::int64_t step) {
  const std::size_t mode = checked_axis(layout, axis, "slice");
  if (step == 0) fail("slice: the step is 0");
  const std::int64_t extent = layout.shape()[mode];
  const std::int64_t lowest = step > 0 ? 0 : -1;
  if (std::min(start, stop) < lowest || std::max(start, stop) > lowest + extent) {
    fail<OutOfRange>("slice: ", start, " to ", stop, " by ", step, " lies outside axis ", axis,
                     " of shape ", layout.shape());
  }
  Shape shape = layout.shape();
  Strides strides = layout.strides();
  const bool empty = step > 0 ? start >= stop : start <= stop;
  shape[mode] = empty ? 0 : (stop - start - (step > 0 ? 1 : -1)) / step + 1;
  const std::int64_t skipped = empty || layout.size() == 0 ? 0 : start * strides[mode];
  if (shape[mode] > 1 && layout.size() != 0) strides[mode] *= step;
  return {std::move(shape), std::move(strides), layout.offset() + skipped};
}

Layout diagonal(const Layout& layout, std::int64_t axis1, std::int64_t axis2, std::int64_t offset) {
  const std::size_t rows = checked_axis(layout, axis1, "diagonal");
  const std::size_t columns = checked_axis(layout, axis2, "diagonal");
  if (rows == columns) fail("diagonal: both axes are ", axis1);
  if (offset > layout.shape()[columns] || offset < -layout.shape()[rows]) {
    fail<OutOfRange>("diagonal: offset ", offset, " lies outside axes ", axis1, " and ", axis2,
                     " of shape ", layout.shape());
  }
  Shape shape;
  Strides strides;
  for (std::size_t mode = 0; mode < layout.rank(); ++mode) {
    if (mode == rows || mode == columns) continue;
    shape.push_back(layout.shape()[mode]);
    strides.push_back(layout.strides()[mode]);
  }
  const std::int64_t row = std::max<std::int64_t>(-offset, 0);
  const std::int64_t column = std::max<std::int64_t>(offset, 0);
  const std::int64_t length =
      std::min(layout.shape()[rows] - row, layout.shape()[columns] - column);
  const bool empty = length == 0 || layout.size() == 0;
  shape.push_back(length);
  strides.push_back(length > 1 && !empty ? layout.strides()[rows] + layout.strides()[columns] : 1);
  const std::int64_t skipped =
      empty ? 0 : row * layout.strides()[rows] + column * layout.strides()[columns];
  return {std::move(shape), std::move(strides), layout.offset() + skipped};
}

Layout broadcast(const Layout& layout, const Shape& shape, std::string_view operation) {
  Strides strides = Strides::filled(shape.size(), 0);
  bool fits = layout.rank() <= shape.size();
  for (std::size_t mode = 0; fits && mode < layout.rank(); ++mode) {
    const std::size_t target = shape.size() - layout.rank() + mode;
    if (layout.shape()[mode] == shape[target]) {
      strides[target] = layout.strides()[mode];
    } else {
      fits = layout.shape()[mode] == 1;
    }
  }
  if (!fits) fail(operation, ": shape ", layout.shape(), " does not broadcast to ", shape);
  return {shape, std::move(strides), layout.offset()};
}

Shape common_shape(const Shape& a, const Shape& b, std::string_view operation) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t mode = 0; mode < shorter.size(); ++mode) {
    std::int64_t& extent = shape[shape.size() - shorter.size() + mode];
    if (extent == 1) {
      extent = shorter[mode];
    } else if (shorter[mode] != 1 && shorter[mode] != extent) {
      fail(operation, ": shapes ", a, " and ", b, " do not broadcast together");
    }
  }
  return shape;
}

}  // namespace einloom::detail
