#include <einloom/operand.hpp>

#include "core/message.hpp"
#include "core/utf8.hpp"

namespace einloom {

Labels::Labels(std::string_view text) : is_text_(true) {
  for (std::string_view rest = text; !rest.empty();) {
    const auto [value, length] = detail::decode_utf8(rest);
    if (length == 0) detail::fail("Labels: ", detail::quote(text), " is not UTF-8");
    if (values_.size() == max_rank) {
      detail::fail("Labels: ", detail::quote(text), " has more than ", max_rank, " labels");
    }
    values_.push_back(value);
    rest.remove_prefix(length);
  }
}

}  // namespace einloom
