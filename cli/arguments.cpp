#include "arguments.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "core/message.hpp"
#include "io/formats.hpp"

namespace einloom::cli {
namespace {

using detail::fail;
using detail::quote;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// How many bytes a unit is, or 0 if it is none.
double unit_bytes(std::string unit) {
  for (char& letter : unit)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos ||
      !(rest.empty() || rest == "b" || rest == "i" || rest == "ib"))
    return 0;
  return std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

}  // namespace

bool is_shape(std::string_view text) {
  return text.find_first_of("./") == std::string_view::npos ||
         text.find_first_not_of("0123456789xX,.-()[] ") == std::string_view::npos;
}

Shape parse_shape(std::string_view text) {
  std::string_view rest = trimmed(text);
  const bool bracketed = (rest.starts_with('(') && rest.ends_with(')')) ||
                         (rest.starts_with('[') && rest.ends_with(']'));
  if (bracketed) rest = trimmed(rest.substr(1, rest.size() - 2));
  Shape shape;
  for (bool more = !bracketed || !rest.empty(); more;) {
    const std::size_t cut = rest.find_first_of("xX,");
    const std::string_view digits = trimmed(rest.substr(0, cut));
    std::int64_t extent = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), extent);
    if (error != std::errc() || end != digits.data() + digits.size() || extent < 0) {
      fail("shape: ", quote(digits), " in ", quote(text),
           " is not an extent; write 3x4, 3,4 or (3, 4)");
    }
    shape.push_back(extent);
    more = cut != std::string_view::npos && rest.substr(cut) != ",";
    if (more) rest.remove_prefix(cut + 1);
  }
  return shape;
}

std::size_t parse_bytes(std::string_view text) {
  const std::string_view whole = trimmed(text);
  double count = 0;
  const auto [end, error] = std::from_chars(whole.data(), whole.data() + whole.size(), count);
  const double unit = unit_bytes(std::string(trimmed(whole.substr(end - whole.data()))));
  if (error != std::errc() || unit == 0 || !(count >= 0 && count * unit < 0x1p64)) {
    fail("memory limit: ", quote(text), " is not a size; write 4096, 512MB or 2GiB");
  }
  return static_cast<std::size_t>(std::round(count * unit));  // 4.1 * 1e6 falls just short
}

TensorPath parse_tensor_path(std::string_view text) {
  std::size_t colon = text.find(':');
  while (colon != std::string_view::npos && !detail::format_of_name(text.substr(0, colon)))
    colon = text.find(':', colon + 1);
  if (colon == std::string_view::npos) return {std::string(text), std::nullopt};
  return {std::string(text.substr(0, colon)), std::string(text.substr(colon + 1))};
}

}  // namespace einloom::cli
