#pragma once

// Other ways to see the same elements. The contracts are those of `Tensor`'s views.

#include <cstdint>
#include <string_view>

#include <einloom/layout.hpp>

namespace einloom::detail {

Layout reshaped(const Layout& layout, const Shape& shape, std::string_view operation);
Layout window(const Layout& layout, const Shape& shape, std::int64_t offset);
Layout permuted(const Layout& layout, const Index& axes);
Layout sliced(const Layout& layout, std::int64_t axis, std::int64_t start, std::int64_t stop,
              std::int64_t step);
Layout diagonal(const Layout& layout, std::int64_t axis1, std::int64_t axis2, std::int64_t offset);
Layout broadcast(const Layout& layout, const Shape& shape, std::string_view operation);

/// The shape that both broadcast to, by NumPy's rules.
Shape common_shape(const Shape& a, const Shape& b, std::string_view operation);

}  // namespace einloom::detail
