#pragma once

// The types that kernels compute in, and their binary operators. Operators are chosen at run time,
// once for a whole array of registers, so that none of them multiplies the number of kernels.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/operators.hpp"
#include "cuda/kernels/kernels.hpp"
#include "cuda/kernels/platform.cuh"

namespace einloom::detail::cuda {

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real real;
  Real imag;
};

/// Any integer or boolean, extended to 64 bits. Its own type is known only at run time.
using Integer = std::int64_t;

/// An element that is only moved.
template <class Word, int Count = 1>
struct alignas(Count * sizeof(Word)) Bits {
  Word word[Count];
};

template <class T>
inline constexpr bool is_complex_value = requires(T value) { value.imag; };
template <class T>
inline constexpr bool is_bits = requires(T value) { value.word; };

/// Whether a kernel that computes in T can meet an operator.
template <auto Operator, class T>
inline constexpr bool can_meet = has_meaning_v < Operator,
                      is_complex_value<T>     ? DType::c128
                      : std::is_integral_v<T> ? DType::i64
                                              : DType::f64 > ;

/// Calls `visitor(T{})` with the type that `value` names, which must be one with arithmetic.
template <class Visitor>
Kernel visit_number(Value value, Visitor visitor) {
  switch (value) {
    case Value::f32: return visitor(float{});
    case Value::f64: return visitor(double{});
    case Value::c64: return visitor(Complex<float>{});
    case Value::c128: return visitor(Complex<double>{});
    default: return visitor(Integer{});
  }
}

EINLOOM_DEVICE Integer wrap(std::uint64_t bits, DType compute) {
  using enum DType;
  if (compute == boolean) return bits != 0;
  const int spare = compute == i8 || compute == u8     ? 56
                    : compute == i16 || compute == u16 ? 48
                    : compute == i32 || compute == u32 ? 32
                                                       : 0;
  const bool is_signed = compute == i8 || compute == i16 || compute == i32;
  return is_signed ? static_cast<Integer>(bits << spare) >> spare
                   : static_cast<Integer>(bits << spare >> spare);
}

template <class T>
EINLOOM_DEVICE T add(T x, T y, DType compute) {
  if constexpr (is_complex_value<T>) {
    return {x.real + y.real, x.imag + y.imag};
  } else if constexpr (std::is_integral_v<T>) {
    return wrap(static_cast<std::uint64_t>(x) + static_cast<std::uint64_t>(y), compute);
  } else {
    return x + y;
  }
}

template <class T>
EINLOOM_DEVICE T multiply(T x, T y, DType compute) {
  if constexpr (is_complex_value<T>) {
    return {x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
  } else if constexpr (std::is_integral_v<T>) {
    return wrap(static_cast<std::uint64_t>(x) * static_cast<std::uint64_t>(y), compute);
  } else {
    return x * y;
  }
}

template <class T>
EINLOOM_DEVICE T conjugated_if(bool conjugates, T x) {
  if constexpr (is_complex_value<T>) x.imag = conjugates ? -x.imag : x.imag;
  return x;
}

/// A complex quotient is by Smith's method, which squares nothing and so seldom overflows.
template <class T>
EINLOOM_OUTLINED T divide(T x, T y) {
  if constexpr (is_complex_value<T>) {
    using Real = decltype(x.real);
    if (y.real == 0 && y.imag == 0) return {x.real / y.real, x.imag / y.real};
    if (fabs(y.real) < fabs(y.imag)) {
      x = {x.imag, -x.real};
      y = {y.imag, -y.real};
    }
    const double slope = double{y.imag} / y.real;
    const double below = y.real + y.imag * slope;
    return {static_cast<Real>((x.real + x.imag * slope) / below),
            static_cast<Real>((x.imag - x.real * slope) / below)};
  } else {
    return x / y;
  }
}

/// The larger or the smaller of two, or a NaN if either is one.
template <class T>
EINLOOM_DEVICE T extreme(bool larger, T x, T y, DType compute) {
  if constexpr (std::is_integral_v<T>) {
    const T flip = compute == DType::u64 ? INT64_MIN : 0;
    return ((x ^ flip) > (y ^ flip)) == larger ? x : y;
  } else {
    return (larger ? x > y : x < y) || x != x ? x : y;
  }
}

/// The binary operators by name. One that has a meaning for T and is missing does not compile.
template <class T>
struct BinaryFunctions {
  EINLOOM_DEVICE static T add(T x, T y, DType compute) { return cuda::add(x, y, compute); }
  EINLOOM_DEVICE static T mul(T x, T y, DType compute) { return multiply(x, y, compute); }
  EINLOOM_DEVICE static T max(T x, T y, DType compute) { return extreme(true, x, y, compute); }
  EINLOOM_DEVICE static T min(T x, T y, DType compute) { return extreme(false, x, y, compute); }
};

template <class T, Neutral Element>
EINLOOM_DEVICE T value_of([[maybe_unused]] DType compute) {
  constexpr bool is_least = Element == Neutral::least;
  if constexpr (Element == Neutral::zero) {
    return T{};
  } else if constexpr (Element == Neutral::one) {
    return T{1};
  } else if constexpr (std::is_integral_v<T>) {
    static_assert(is_least || Element == Neutral::greatest);
    return compute == DType::u64 ? (is_least ? 0 : -1) : is_least ? INT64_MIN : INT64_MAX;
  } else {
    return is_least ? -INFINITY : INFINITY;
  }
}

/// What leaves a value as it is when folded with it.
template <class T>
EINLOOM_DEVICE T neutral(BinaryOp op, DType compute) {
#define EINLOOM_CASE(name, domain, cost, element)                            \
  if constexpr (can_meet<BinaryOp::name, T>) {                               \
    if (op == BinaryOp::name) return value_of<T, Neutral::element>(compute); \
  }
  EINLOOM_FOR_EACH_BINARY_OP(EINLOOM_CASE)
#undef EINLOOM_CASE
  return T{};
}

/// `into[i % Few] = op(into[i % Few], from[i])` for every i, in order. `op` is associative.
template <class T, int Few, int Many>
EINLOOM_DEVICE void absorb(BinaryOp op, DType compute, T (&into)[Few], const T (&from)[Many]) {
  const auto each = [&](auto binary) {
#pragma unroll
    for (int i = 0; i < Many; ++i) into[i % Few] = binary(into[i % Few], from[i]);
  };
#define EINLOOM_CASE(name, ...)                                                       \
  if constexpr (can_meet<BinaryOp::name, T>) {                                        \
    if (op == BinaryOp::name)                                                         \
      return each([=](T x, T y) { return BinaryFunctions<T>::name(x, y, compute); }); \
  }
  EINLOOM_FOR_EACH_BINARY_OP(EINLOOM_CASE)
#undef EINLOOM_CASE
}

template <class T, int Count>
EINLOOM_DEVICE void fill(T (&values)[Count], T value) {
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = value;
}

template <class T, int Count>
EINLOOM_DEVICE void scale(const Factor& factor, DType compute, T (&values)[Count]) {
  if (factor.is_one) return;
  T scalar;
  if constexpr (is_complex_value<T>) {
    using Real = decltype(scalar.real);
    scalar = {static_cast<Real>(factor.real), static_cast<Real>(factor.imag)};
    // A real factor scales the parts separately, so that an infinite one does not make a NaN.
    if (scalar.imag == 0) {
#pragma unroll
      for (T& value : values) value = {scalar.real * value.real, scalar.real * value.imag};
      return;
    }
  } else if constexpr (std::is_integral_v<T>) {
    scalar = static_cast<T>(factor.integer);
  } else {
    scalar = static_cast<T>(factor.real);
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = multiply(scalar, values[i], compute);
}

}  // namespace einloom::detail::cuda
