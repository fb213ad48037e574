#pragma once

// The kinds of element types and how they combine. They are needed at compile time too, for the
// type of a result.

#include <cstddef>
#include <cstdint>

#include <einloom/dtype.hpp>

namespace einloom::detail {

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

/// Bytes in the narrowest real type that NumPy takes to hold `dtype`, or one part of it.
constexpr std::size_t real_bytes_to_hold(DType dtype) {
  if (is_integer(dtype)) return size_of(dtype) < 8 ? 2 * size_of(dtype) : 8;
  return size_of(real_type(dtype));
}

constexpr DType signed_type_to_hold(DType unsigned_type) {
  switch (unsigned_type) {
    case DType::u8: return DType::i16;
    case DType::u16: return DType::i32;
    case DType::u32: return DType::i64;
    default: return DType::f64;
  }
}

/// `np.promote_types`. Two different small floats give f32.
constexpr DType promote(DType a, DType b) {
  if (kind_of(a) < kind_of(b)) return promote(b, a);
  if (a == b || b == DType::boolean) return a;
  if (is_integer(a)) {
    if (size_of(a) > size_of(b)) return a;
    return kind_of(a) == kind_of(b) ? b : signed_type_to_hold(b);
  }
  const bool needs_double = real_bytes_to_hold(a) == 8 || real_bytes_to_hold(b) == 8;
  if (is_complex(a)) return needs_double ? DType::c128 : DType::c64;
  if (needs_double) return DType::f64;
  // As in NumPy and ml_dtypes, a byte-sized integer leaves any float as it is.
  return is_integer(b) && size_of(b) == 1 ? a : DType::f32;
}

template <class First, class... Rest>
constexpr DType promote_all() {
  DType promoted = dtype_of<First>;
  ((promoted = promote(promoted, dtype_of<Rest>)), ...);
  return promoted;
}

template <class... Types>
using promoted_t = element_t<promote_all<Types...>()>;

}  // namespace einloom::detail
