#include "core/message.hpp"

#include <array>
#include <charconv>
#include <cstdio>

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
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < length) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = (code << 6) | (next & 0x3F);
  }
  // The two-byte range opens with the C1 controls, which terminals obey.
  constexpr std::array<char32_t, 3> least{0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code >= least[length - 2] && code <= 0x10FFFF && !surrogate && !reorders ? length : 0;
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

std::string quote(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result = "'";
  while (!text.empty() && result.size() <= longest_quotation) {
    const std::size_t length = printable_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    result += length != 0 ? std::string(text.substr(0, length))
                          : concat("\\x", digits[byte >> 4], digits[byte & 15]);
    text.remove_prefix(length != 0 ? length : 1);
  }
  return result + (text.empty() ? "'" : "...'");
}

}  // namespace einloom::detail
