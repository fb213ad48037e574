#pragma once

// Integer arithmetic that notices overflow, and the rounding that goes with sizes.

#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "core/message.hpp"

namespace einloom::detail {

/// Throws `InvalidArgument` that opens with `operation` if the result does not fit.
template <std::integral T>
T checked_mul(T a, std::type_identity_t<T> b, std::string_view operation) {
  T result;
  if (__builtin_mul_overflow(a, b, &result)) {
    fail(operation, ": the size ", a, " * ", b, " does not fit in ", 8 * sizeof(T), " bits");
  }
  return result;
}

template <std::integral T>
T checked_add(T a, std::type_identity_t<T> b, std::string_view operation) {
  T result;
  if (__builtin_add_overflow(a, b, &result)) {
    fail(operation, ": the size ", a, " + ", b, " does not fit in ", 8 * sizeof(T), " bits");
  }
  return result;
}

/// For values that are not negative.
template <std::integral T>
constexpr T saturating_mul(T a, std::type_identity_t<T> b) {
  T result{};
  return __builtin_mul_overflow(a, b, &result) ? std::numeric_limits<T>::max() : result;
}

template <std::integral T>
constexpr T saturating_add(T a, std::type_identity_t<T> b) {
  T result{};
  return __builtin_add_overflow(a, b, &result) ? std::numeric_limits<T>::max() : result;
}

/// For `a` that is not negative and positive `b`.
template <std::integral T>
constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <std::integral T>
constexpr T round_up(T a, std::type_identity_t<T> multiple) {
  return ceil_div(a, multiple) * multiple;
}

/// Where the given one of `parts` nearly equal shares of `total` begins.
constexpr std::int64_t share_begin(std::int64_t total, std::int64_t parts, std::int64_t part) {
  return total / parts * part + total % parts * part / parts;
}

}  // namespace einloom::detail
