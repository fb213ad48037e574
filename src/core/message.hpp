#pragma once

// Builds the text of errors and descriptions.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include <einloom/errors.hpp>

namespace einloom::detail {

/// The shortest text that reads back as `value`.
std::string format_real(double value);
std::string format_real(float value);

/// `512 B`, `1.5 GiB`. A double, since a plan's needs can pass 64 bits.
std::string format_bytes(double bytes);

/// Text from outside, made safe to show on one line of a terminal: with control characters and
/// malformed UTF-8 escaped, and cut short if it is long.
std::string escape(std::string_view text);
/// The same, in single quotes.
std::string quote(std::string_view text);

template <class Part>
void append(std::string& text, const Part& part) {
  if constexpr (std::is_convertible_v<const Part&, std::string_view> ||
                std::is_same_v<Part, char>) {
    text += part;
  } else if constexpr (std::is_integral_v<Part>) {
    text += std::to_string(part);
  } else if constexpr (std::is_floating_point_v<Part>) {
    text += format_real(part);
  } else {
    text += to_string(part);
  }
}

/// Joins text, numbers and anything that has a `to_string`. A Shape reads `2x3`.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) text += separator;
    first = false;
    append(text, part);
  }
  return text;
}

/// `(3, -1)`: for strides, indices and axes.
template <class Range>
std::string format_list(const Range& parts) {
  return concat('(', join(parts), ')');
}

/// Throws `Error(concat(parts...))`, keeping the formatting out of the caller's hot code.
template <class Error = InvalidArgument, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(concat(parts...));
}

}  // namespace einloom::detail
