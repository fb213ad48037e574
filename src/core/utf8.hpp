#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace einloom::detail {

struct CodePoint {
  char32_t value = 0;
  std::size_t length = 0;  ///< in bytes; 0 if the text is malformed
};

/// The character that opens `text`, which is not empty.
inline CodePoint decode_utf8(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return {};
  char32_t value = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    value = (value << 6) | (next & 0x3F);
  }
  constexpr std::array<char32_t, 3> least{0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xD800 && value <= 0xDFFF;
  if (value < least[length - 2] || value > 0x10FFFF || surrogate) return {};
  return {value, length};
}

inline std::string encode_utf8(char32_t value) {
  if (value < 0x80) return {static_cast<char>(value)};
  const std::size_t length = value < 0x800 ? 2 : value < 0x10000 ? 3 : 4;
  std::string text(length, '\0');
  for (std::size_t i = length - 1; i > 0; --i, value >>= 6) {
    text[i] = static_cast<char>(0x80 | (value & 0x3F));
  }
  text[0] = static_cast<char>((0xF00U >> length) | value);
  return text;
}

}  // namespace einloom::detail
