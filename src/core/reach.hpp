#pragma once

#include <cstdint>

#include <einloom/layout.hpp>

namespace einloom::detail {

/// The elements of storage that a layout spans, as a half-open range that includes its offset.
struct Reach {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// An empty layout reaches nothing: `{0, 0}`.
Reach reach(const Layout& layout);

}  // namespace einloom::detail
