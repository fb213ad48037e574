#include "core/dtypes.hpp"

#include <algorithm>
#include <utility>

namespace einloom::detail {
namespace {

/// Bytes in the narrowest real type that NumPy takes to hold `dtype`, or one part of it.
std::size_t real_bytes_to_hold(DType dtype) {
  if (is_integer(dtype)) return std::min<std::size_t>(2 * size_of(dtype), 8);
  return size_of(real_type(dtype));
}

DType signed_type_to_hold(DType unsigned_type) {
  switch (unsigned_type) {
    case DType::u8: return DType::i16;
    case DType::u16: return DType::i32;
    case DType::u32: return DType::i64;
    default: return DType::f64;
  }
}

}  // namespace

DType promote(DType a, DType b) {
  if (kind_of(a) < kind_of(b)) std::swap(a, b);
  if (a == b || b == DType::boolean) return a;
  if (is_integer(a)) {
    if (size_of(a) > size_of(b)) return a;
    return kind_of(a) == kind_of(b) ? b : signed_type_to_hold(b);
  }
  const bool needs_double = std::max(real_bytes_to_hold(a), real_bytes_to_hold(b)) == 8;
  if (is_complex(a)) return needs_double ? DType::c128 : DType::c64;
  if (needs_double) return DType::f64;
  // As in NumPy and ml_dtypes, a byte-sized integer leaves any float as it is.
  return is_integer(b) && size_of(b) == 1 ? a : DType::f32;
}

}  // namespace einloom::detail
