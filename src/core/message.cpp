#include "core/message.hpp"

#include <array>
#include <charconv>
#include <cstdio>

#include "core/utf8.hpp"

namespace einloom::detail {
namespace {

/// Longer than any honest name or path, short enough that an error stays readable.
constexpr std::size_t longest_quotation = 400;

template <class Real>
std::string shortest(Real value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

/// The length of the printable character that opens `text`, or 0 if there is none.
std::size_t printable_length(std::string_view text) {
  const auto [code, length] = decode_utf8(text);
  const bool controls = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool marks_direction = code == 0x061C || code == 0x200E || code == 0x200F;
  const bool reorders =
      marks_direction || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return controls || reorders ? 0 : length;
}

}  // namespace

std::string format_real(double value) { return shortest(value); }
std::string format_real(float value) { return shortest(value); }

std::string format_bytes(double bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  std::array<char, 32> text{};
  const bool whole = bytes < 1024 && (unit == 0 || bytes >= 100);
  std::snprintf(text.data(), text.size(), whole ? "%.0f %s" : "%.3g %s", bytes, units[unit]);
  return text.data();
}

std::string escape(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  while (!text.empty() && result.size() < longest_quotation) {
    const std::size_t length = printable_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    result += length != 0 ? std::string(text.substr(0, length))
                          : concat("\\x", digits[byte >> 4], digits[byte & 15]);
    text.remove_prefix(length != 0 ? length : 1);
  }
  return text.empty() ? result : result + "...";
}

std::string quote(std::string_view text) { return concat('\'', escape(text), '\''); }

}  // namespace einloom::detail
