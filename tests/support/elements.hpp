#pragma once

// The tests' own knowledge of element types, so that they share no mistake with the library.

#include <complex>
#include <cstdint>
#include <stdexcept>
#include <type_traits>

#include <einloom/dtype.hpp>

namespace einloom::test {

using Complex = std::complex<double>;

template <class T>
inline constexpr bool is_complex_v = requires(T value) { value.imag(); };

/// Calls `visitor(T{})` with the host type of `dtype`.
template <class Visitor>
auto with_type(DType dtype, Visitor visitor) {
  switch (dtype) {
#define EINLOOM_CASE(enumerator, Host) \
  case DType::enumerator: return visitor(element_t<DType::enumerator>{});
    EINLOOM_FOR_EACH_DTYPE(EINLOOM_CASE)
#undef EINLOOM_CASE
  }
  throw std::logic_error("no such element type");
}

inline bool holds_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }
/// Booleans included.
inline bool holds_integers(DType dtype) {
  return with_type(dtype, []<class T>(T) { return std::is_integral_v<T>; });
}
inline bool holds_negatives(DType dtype) {
  return with_type(dtype, []<class T>(T) { return !std::is_unsigned_v<T>; });
}

inline Complex load(DType dtype, const void* base, std::int64_t index) {
  return with_type(dtype, [=]<class T>(T) {
    const T value = static_cast<const T*>(base)[index];
    if constexpr (is_complex_v<T>) {
      return Complex(value);
    } else {
      return Complex(static_cast<double>(value));
    }
  });
}

/// Rounds to a float, or truncates to an integer, which must be in range.
inline void store(DType dtype, void* base, std::int64_t index, Complex value) {
  with_type(dtype, [=]<class T>(T) {
    if constexpr (is_complex_v<T>) {
      static_cast<T*>(base)[index] = static_cast<T>(value);
    } else if constexpr (std::is_same_v<T, bool>) {
      static_cast<T*>(base)[index] = value != 0.0;
    } else {
      static_cast<T*>(base)[index] = static_cast<T>(value.real());
    }
  });
}

/// An integer element, extended to 64 bits by its own signedness.
inline std::uint64_t load_bits(DType dtype, const void* base, std::int64_t index) {
  return with_type(dtype, [=]<class T>(T) -> std::uint64_t {
    if constexpr (std::is_integral_v<T>)
      return static_cast<std::uint64_t>(+static_cast<const T*>(base)[index]);
    return 0;
  });
}

/// Wraps; a boolean is whether any bit is set.
inline void store_bits(DType dtype, void* base, std::int64_t index, std::uint64_t bits) {
  with_type(dtype, [=]<class T>(T) {
    if constexpr (std::is_integral_v<T>) static_cast<T*>(base)[index] = static_cast<T>(bits);
  });
}

}  // namespace einloom::test
