#pragma once

// Block sizes: multiples of 256 bytes up to 1 KiB, then four steps to each doubling, so that
// rounding up adds less than a quarter.

#include <bit>
#include <cstddef>

namespace einloom::detail {

/// The smallest class that holds `bytes`, which is positive.
constexpr std::size_t size_class(std::size_t bytes) {
  const std::size_t units = (bytes - 1) >> 8;
  const auto doublings = static_cast<std::size_t>(std::bit_width(units >> 3));
  return 4 * doublings + (units >> doublings);
}

constexpr std::size_t class_bytes(std::size_t index) {
  const std::size_t doublings = index < 8 ? 0 : index / 4 - 1;
  return (index - 4 * doublings + 1) << (doublings + 8);
}

}  // namespace einloom::detail
