#pragma once

#include <iosfwd>
#include <string>

#include <einloom/export.hpp>

namespace einloom {

/// Element-wise operators, with cuTENSOR's numbers.
enum class Op : int {
  // Unary.
  identity = 1,
  sqrt = 2,
  relu = 8,
  conj = 9,
  rcp = 10,      ///< 1 / x
  sigmoid = 11,  ///< 1 / (1 + exp(-x))
  tanh = 12,
  exp = 22,
  log = 23,
  abs = 24,
  neg = 25,
  sin = 26,
  cos = 27,
  tan = 28,
  sinh = 29,
  cosh = 30,
  asin = 31,
  acos = 32,
  atan = 33,
  asinh = 34,
  acosh = 35,
  atanh = 36,
  ceil = 37,
  floor = 38,
  mish = 39,      ///< x tanh(softplus(x))
  swish = 40,     ///< x sigmoid(x)
  softplus = 41,  ///< log(1 + exp(x))
  softsign = 42,  ///< x / (1 + |x|)

  // Binary. Max and min propagate NaN.
  add = 3,
  mul = 5,
  max = 6,
  min = 7,
};

constexpr bool is_binary(Op op) noexcept {
  return op == Op::add || op == Op::mul || op == Op::max || op == Op::min;
}

constexpr bool is_unary(Op op) noexcept {
  return op == Op::identity || op == Op::sqrt || (op >= Op::relu && op <= Op::tanh) ||
         (op >= Op::exp && op <= Op::softsign);
}

/// The enumerator's name.
EINLOOM_API std::string to_string(Op op);
EINLOOM_API std::ostream& operator<<(std::ostream& out, Op op);

}  // namespace einloom
