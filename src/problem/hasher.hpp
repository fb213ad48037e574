#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace einloom::detail {

/// Hashes a sequence of integers and enumerators, for the keys of the plan caches.
class Hasher {
 public:
  template <class... Values>
  void add(Values... values) {
    ((state_ = (std::rotl(state_, 27) ^ static_cast<std::uint64_t>(values)) * golden_ratio), ...);
  }

  std::size_t value() const { return state_ ^ (state_ >> 32); }

 private:
  static constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;

  std::uint64_t state_ = golden_ratio;
};

}  // namespace einloom::detail
