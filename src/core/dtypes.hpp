#pragma once

// What the library asks of an element type at run time. Its size and name are public:
// `size_of` and `to_string`.

#include <array>
#include <cstdint>
#include <type_traits>

#include <einloom/dtype.hpp>

#include "core/message.hpp"

namespace einloom::detail {

#define EINLOOM_ENTRY(enumerator, Host) DType::enumerator,
inline constexpr std::array all_dtypes{EINLOOM_FOR_EACH_DTYPE(EINLOOM_ENTRY)};
#undef EINLOOM_ENTRY

/// In NumPy's order: a later kind can hold an earlier one.
enum class Kind : std::uint8_t { boolean, unsigned_integer, signed_integer, real, complex };

constexpr Kind kind_of(DType dtype) {
  using enum DType;
  if (dtype == boolean) return Kind::boolean;
  if (dtype == c64 || dtype == c128) return Kind::complex;
  if (dtype == i8 || dtype == i16 || dtype == i32 || dtype == i64) return Kind::signed_integer;
  if (dtype == u8 || dtype == u16 || dtype == u32 || dtype == u64) return Kind::unsigned_integer;
  return Kind::real;
}

constexpr bool is_complex(DType dtype) { return kind_of(dtype) == Kind::complex; }
/// Real or complex.
constexpr bool is_floating(DType dtype) { return kind_of(dtype) >= Kind::real; }
/// Signed or unsigned, but not boolean.
constexpr bool is_integer(DType dtype) { return !is_floating(dtype) && dtype != DType::boolean; }
/// f16, bf16 and the two 8-bit floats.
constexpr bool is_small_float(DType dtype) { return is_floating(dtype) && size_of(dtype) < 4; }

/// The type of one part of a complex number; any other type unchanged.
constexpr DType real_type(DType dtype) {
  return dtype == DType::c64 ? DType::f32 : dtype == DType::c128 ? DType::f64 : dtype;
}

/// The type that arithmetic on `dtype` is done in: f32 for the small floats, else itself.
constexpr DType compute_type(DType dtype) { return is_small_float(dtype) ? DType::f32 : dtype; }

/// `np.promote_types`. Two different small floats give f32.
DType promote(DType a, DType b);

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
