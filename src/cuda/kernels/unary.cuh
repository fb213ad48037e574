#pragma once

// The unary operators, by name, in a class for each kind of type. A class has a member for every
// operator that has a meaning for its types, or this does not compile. CUDA's own functions are
// within 4 ULP; what is composed of several is arranged to lose no more.

#include "cuda/kernels/arithmetic.cuh"

namespace einloom::detail::cuda {

EINLOOM_OUTLINED double exponential(double x) { return exp(x); }
EINLOOM_OUTLINED double log_of_one_plus(double x) { return log1p(x); }

/// Swish or mish. Each takes several roundings, so floats come here too.
EINLOOM_OUTLINED double gated(Op op, double x) {
  // Beyond this the gate is 1 on the right, and exp(x) on the left, to the last bit.
  constexpr double saturated = 40;
  if (x > saturated) return x;
  if (x < -saturated) {
    const double root = exponential(x / 2);  // exp(x) is denormal long before the result is
    return x * root * root;
  }
  const double e = exponential(x);
  if (op == Op::swish) return x * (e / (1 + e));
  const double rise = fma(e, e, 2 * e);
  return x * (rise / (rise + 2));
}

template <class Real>
struct RealFunctions {
  EINLOOM_DEVICE static Real identity(Real x) { return x; }
  EINLOOM_DEVICE static Real conj(Real x) { return x; }
  EINLOOM_DEVICE static Real neg(Real x) { return -x; }
  EINLOOM_DEVICE static Real abs(Real x) { return fabs(x); }
  EINLOOM_DEVICE static Real relu(Real x) { return x < 0 ? 0 : x; }
  EINLOOM_DEVICE static Real rcp(Real x) { return 1 / x; }
  EINLOOM_DEVICE static Real ceil(Real x) { return ::ceil(x); }
  EINLOOM_DEVICE static Real floor(Real x) { return ::floor(x); }
  EINLOOM_DEVICE static Real sqrt(Real x) { return ::sqrt(x); }
  EINLOOM_DEVICE static Real exp(Real x) { return ::exp(x); }
  EINLOOM_DEVICE static Real log(Real x) { return ::log(x); }
  EINLOOM_DEVICE static Real sin(Real x) { return ::sin(x); }
  EINLOOM_DEVICE static Real cos(Real x) { return ::cos(x); }
  EINLOOM_DEVICE static Real tan(Real x) { return ::tan(x); }
  EINLOOM_DEVICE static Real sinh(Real x) { return ::sinh(x); }
  EINLOOM_DEVICE static Real cosh(Real x) { return ::cosh(x); }
  EINLOOM_DEVICE static Real tanh(Real x) { return ::tanh(x); }
  EINLOOM_DEVICE static Real asin(Real x) { return ::asin(x); }
  EINLOOM_DEVICE static Real acos(Real x) { return ::acos(x); }
  EINLOOM_DEVICE static Real atan(Real x) { return ::atan(x); }
  EINLOOM_DEVICE static Real asinh(Real x) { return ::asinh(x); }
  EINLOOM_DEVICE static Real acosh(Real x) { return ::acosh(x); }
  EINLOOM_DEVICE static Real atanh(Real x) { return ::atanh(x); }
  EINLOOM_DEVICE static Real softsign(Real x) { return x / (1 + fabs(x)); }
  EINLOOM_DEVICE static Real softplus(Real x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }
  EINLOOM_DEVICE static Real swish(Real x) { return static_cast<Real>(gated(Op::swish, x)); }
  EINLOOM_DEVICE static Real mish(Real x) { return static_cast<Real>(gated(Op::mish, x)); }
  EINLOOM_DEVICE static Real sigmoid(Real x) {
    const double e = exponential(-fabs(x));  // in f32, its 2 ULP and two roundings could pass 4
    return static_cast<Real>((x < 0 ? e : 1) / (1 + e));
  }
};

/// Values are extended to 64 bits, and `compute` is their own type.
template <class T>
struct IntegerFunctions {
  EINLOOM_DEVICE static T identity(T x, DType) { return x; }
  EINLOOM_DEVICE static T conj(T x, DType) { return x; }
  EINLOOM_DEVICE static T ceil(T x, DType) { return x; }
  EINLOOM_DEVICE static T floor(T x, DType) { return x; }
  EINLOOM_DEVICE static T neg(T x, DType compute) { return multiply<T>(x, -1, compute); }
  EINLOOM_DEVICE static T abs(T x, DType compute) {
    return is_negative(x, compute) ? neg(x, compute) : x;
  }
  EINLOOM_DEVICE static T relu(T x, DType compute) { return is_negative(x, compute) ? 0 : x; }

 private:
  EINLOOM_DEVICE static bool is_negative(T x, DType compute) {
    return x < 0 && compute != DType::u64;
  }
};

// Complex functions are in double precision for both types, by the formulas of Kahan's "Branch
// cuts for complex elementary functions". They share their real functions, to stay small.
namespace analytic {

using Number = Complex<double>;

EINLOOM_OUTLINED double magnitude(Number z) { return hypot(z.real, z.imag); }
EINLOOM_OUTLINED double angle(double y, double x) { return atan2(y, x); }
EINLOOM_OUTLINED Number turn(double radians) {
  Number unit;
  sincos(radians, &unit.imag, &unit.real);
  return unit;
}

/// An exact zero stays one, even against an infinity.
EINLOOM_DEVICE double times(double x, double y) {
  return x == 0 || y == 0 ? copysign(0.0, x) * copysign(1.0, y) : x * y;
}

EINLOOM_OUTLINED double ratio(double x, double y) { return x / y; }

EINLOOM_OUTLINED Number reciprocal(Number z) {
  const double size = magnitude(z);
  if (size == INFINITY) return {copysign(0.0, z.real), -copysign(0.0, z.imag)};
  if (size == 0) return {copysign(double{INFINITY}, z.real), NAN};
  return {ratio(ratio(z.real, size), size), -ratio(ratio(z.imag, size), size)};
}

EINLOOM_OUTLINED Number root(Number z) {
  if (fabs(z.imag) == INFINITY) return {INFINITY, z.imag};
  if (z.real == 0 && z.imag == 0) return {0, z.imag};
  // By an even power of two, so that the sum neither overflows nor is denormal.
  const double factor = fabs(z.real) > 1 || fabs(z.imag) > 1 ? 0.5 : 0x1p30;
  const Number scaled{z.real * factor * factor, z.imag * factor * factor};
  const double large = ratio(sqrt((fabs(scaled.real) + magnitude(scaled)) / 2), factor);
  const double small = ratio(fabs(z.imag), 2 * large);
  return z.real < 0 ? Number{small, copysign(large, z.imag)}
                    : Number{large, copysign(small, z.imag)};
}

EINLOOM_OUTLINED Number power_of_e(Number z) {
  const double size = exponential(z.real);
  const Number unit = turn(z.imag);
  return {times(size, unit.real), times(size, unit.imag)};
}

EINLOOM_DEVICE Number logarithm(Number z) {
  const double size = magnitude(z);
  const double large = fmax(fabs(z.real), fabs(z.imag));
  const double small = fmin(fabs(z.real), fabs(z.imag));
  const bool near_one = size > 0.5 && size < 2;
  return {near_one ? log_of_one_plus(fma(small, small, fma(large, large, -1.0))) / 2 : log(size),
          angle(z.imag, z.real)};
}

/// Sinh, cosh or tanh.
EINLOOM_OUTLINED Number hyperbolic(Op op, Number z) {
  // Beyond this the real part of tanh is 1 to the last bit.
  constexpr double saturated = 22;
  const Number unit = turn(z.imag);
  const double odd = sinh(z.real);
  const double even = magnitude({odd, 1});
  if (op == Op::sinh) return {times(odd, unit.real), times(even, unit.imag)};
  if (op == Op::cosh) return {times(even, unit.real), times(odd, unit.imag)};
  if (fabs(z.real) > saturated) {
    return {copysign(1.0, z.real), 4 * unit.real * unit.imag * exponential(-2 * fabs(z.real))};
  }
  const double below = odd * odd + unit.real * unit.real;
  return {ratio(odd * even, below), ratio(unit.real * unit.imag, below)};
}

/// Asin, acos or acosh.
EINLOOM_OUTLINED Number arc(Op op, Number z) {
  const Number minus = root({1 - z.real, -z.imag});
  const Number plus = root({1 + z.real, z.imag});
  const double height = asinh(minus.real * plus.imag - minus.imag * plus.real);
  if (op == Op::asin) {
    return {angle(z.real, minus.real * plus.real - minus.imag * plus.imag), height};
  }
  const double turned = 2 * angle(minus.real, plus.real);
  return op == Op::acos ? Number{turned, -height} : Number{fabs(height), copysign(turned, z.imag)};
}

EINLOOM_OUTLINED Number area_tangent(Number z) {
  const double x = fabs(z.real);
  const double y = z.imag;
  const double real = log_of_one_plus(ratio(4 * x, (1 - x) * (1 - x) + y * y)) / 4;
  return {copysign(real, z.real), angle(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

EINLOOM_OUTLINED Number logistic(Number z) {
  const bool left = z.real < 0;
  const Number e = power_of_e(left ? z : Number{-z.real, -z.imag});
  const Number gate = reciprocal({1 + e.real, e.imag});
  return left ? multiply(e, gate, DType::c128) : gate;
}

}  // namespace analytic

template <class Z>
struct ComplexFunctions {
  EINLOOM_DEVICE static Z identity(Z z) { return z; }
  EINLOOM_DEVICE static Z conj(Z z) { return {z.real, -z.imag}; }
  EINLOOM_DEVICE static Z neg(Z z) { return {-z.real, -z.imag}; }
  EINLOOM_DEVICE static Z abs(Z z) { return {analytic::magnitude(z), 0}; }
  EINLOOM_DEVICE static Z sqrt(Z z) { return analytic::root(z); }
  EINLOOM_DEVICE static Z rcp(Z z) { return analytic::reciprocal(z); }
  EINLOOM_DEVICE static Z exp(Z z) { return analytic::power_of_e(z); }
  EINLOOM_DEVICE static Z log(Z z) { return analytic::logarithm(z); }
  EINLOOM_DEVICE static Z sinh(Z z) { return analytic::hyperbolic(Op::sinh, z); }
  EINLOOM_DEVICE static Z cosh(Z z) { return analytic::hyperbolic(Op::cosh, z); }
  EINLOOM_DEVICE static Z tanh(Z z) { return analytic::hyperbolic(Op::tanh, z); }
  EINLOOM_DEVICE static Z asin(Z z) { return analytic::arc(Op::asin, z); }
  EINLOOM_DEVICE static Z acos(Z z) { return analytic::arc(Op::acos, z); }
  EINLOOM_DEVICE static Z acosh(Z z) { return analytic::arc(Op::acosh, z); }
  EINLOOM_DEVICE static Z atanh(Z z) { return analytic::area_tangent(z); }
  EINLOOM_DEVICE static Z sin(Z z) { return exchanged(sinh(exchanged(z))); }
  EINLOOM_DEVICE static Z cos(Z z) { return conj(cosh(exchanged(z))); }
  EINLOOM_DEVICE static Z tan(Z z) { return exchanged(tanh(exchanged(z))); }
  EINLOOM_DEVICE static Z atan(Z z) { return exchanged(atanh(exchanged(z))); }
  EINLOOM_DEVICE static Z asinh(Z z) { return exchanged(asin(exchanged(z))); }
  EINLOOM_DEVICE static Z sigmoid(Z z) { return analytic::logistic(z); }
  EINLOOM_DEVICE static Z swish(Z z) { return multiply(z, sigmoid(z), DType::c128); }
  EINLOOM_DEVICE static Z softsign(Z z) {
    const double below = 1 + analytic::magnitude(z);
    return {analytic::ratio(z.real, below), analytic::ratio(z.imag, below)};
  }

 private:
  /// Exchanging the parts on the way in and out turns a hyperbolic function into the circular one.
  EINLOOM_DEVICE static Z exchanged(Z z) { return {z.imag, z.real}; }
};

/// Calls the member of `Functions` that `op` names.
template <template <class> class Functions, class T, class... More>
EINLOOM_DEVICE T call(Op op, T x, More... more) {
  switch (op) {
#define EINLOOM_CASE(name, ...)                                              \
  case Op::name:                                                             \
    if constexpr (can_meet<Op::name, T>) x = Functions<T>::name(x, more...); \
    break;
    EINLOOM_FOR_EACH_UNARY_OP(EINLOOM_CASE)
#undef EINLOOM_CASE
    default: break;
  }
  return x;
}

/// One copy for each floating type, however many loops use it.
template <template <class> class Functions, class T>
EINLOOM_OUTLINED T call_outlined(Op op, T x) {
  return call<Functions>(op, x);
}

template <class T, int Count>
EINLOOM_DEVICE void apply(Op op, DType compute, T (&values)[Count]) {
  if (op == Op::identity) return;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    T& x = values[i];
    if constexpr (is_complex_value<T>) {
      using Real = decltype(x.real);
      if (op == Op::conj || op == Op::neg) {
        x = op == Op::neg ? ComplexFunctions<T>::neg(x) : ComplexFunctions<T>::conj(x);
      } else {
        const auto z = call_outlined<ComplexFunctions>(op, analytic::Number{x.real, x.imag});
        x = {static_cast<Real>(z.real), static_cast<Real>(z.imag)};
      }
    } else if constexpr (std::is_integral_v<T>) {
      x = call<IntegerFunctions>(op, x, compute);
    } else {
      x = call_outlined<RealFunctions>(op, x);
    }
  }
}

}  // namespace einloom::detail::cuda
