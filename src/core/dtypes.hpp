#pragma once

// What the library asks of an element type at run time. Its size and name are public:
// `size_of` and `to_string`.

#include <array>
#include <type_traits>

#include <einloom/detail/promotion.hpp>
#include <einloom/dtype.hpp>

#include "core/message.hpp"

namespace einloom::detail {

#define EINLOOM_ENTRY(enumerator, Host) DType::enumerator,
inline constexpr std::array all_dtypes{EINLOOM_FOR_EACH_DTYPE(EINLOOM_ENTRY)};
#undef EINLOOM_ENTRY

/// The type that arithmetic on `dtype` is done in: f32 for the small floats, else itself.
constexpr DType compute_type(DType dtype) { return is_small_float(dtype) ? DType::f32 : dtype; }

/// An unsigned integer in the other byte order.
template <class Word>
constexpr Word swap_bytes(Word word) {
  return static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof(Word)));
}

/// Whether NumPy calls the cast from `narrow` to `wide` safe.
constexpr bool holds(DType wide, DType narrow) { return promote(wide, narrow) == wide; }

/// Calls `visitor(std::type_identity<T>{})` with the host type of `dtype`. That is 17
/// instantiations, so keep the visitor small. Throws `TypeError` if `dtype` is no enumerator.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
#define EINLOOM_CASE(enumerator, Host) \
  case DType::enumerator: return visitor(std::type_identity<element_t<DType::enumerator>>{});
    EINLOOM_FOR_EACH_DTYPE(EINLOOM_CASE)
#undef EINLOOM_CASE
  }
  fail<TypeError>("dtype: there is no element type number ", static_cast<int>(dtype));
}

}  // namespace einloom::detail
