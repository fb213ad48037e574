// The unary operators, over rows of each kind of compute type.

#include "cpu/kernels/lanewise.hpp"
#include "cpu/kernels/real_functions.hpp"
#include "cpu/kernels/rows.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE {
namespace {

/// For a function that is one long chain of dependent steps: several vectors at once share
/// the loop and its constants, and give the processor more to overlap.
template <class T, auto Function>
void apply_interleaved(const void* in, void* out, std::int64_t count) {
  constexpr int ways = 4;
  const T* from = static_cast<const T*>(in);
  T* to = static_cast<T*>(out);
  for (; count >= ways * lanes<T>; count -= ways * lanes<T>) {
    Vec<T> x[ways];
    EINLOOM_UNROLL
    for (int i = 0; i < ways; ++i, from += lanes<T>) x[i] = Function(load<Vec<T>>(from));
    EINLOOM_UNROLL
    for (int i = 0; i < ways; ++i, to += lanes<T>) store(to, x[i]);
  }
  for_lanes<T>(
      to, count, [](Vec<T> x) EINLOOM_HOT_LAMBDA { return Function(x); },
      static_cast<const void*>(from));
}

/// Returns false, having done nothing, for an operator that leaves this type as it is.
template <class T>
bool apply_real(Op op, const void* in, void* out, std::int64_t count) {
  switch (op) {
#define EINLOOM_CASE(name)                                                                      \
  case Op::name:                                                                                \
    for_lanes<T>(                                                                               \
        out, count, [](Vec<T> x) EINLOOM_HOT_LAMBDA { return RealFunctions<T>::name(x); }, in); \
    return true;
    // clang-format off
    EINLOOM_CASE(sqrt) EINLOOM_CASE(relu) EINLOOM_CASE(rcp) EINLOOM_CASE(log) EINLOOM_CASE(abs) EINLOOM_CASE(neg)
    EINLOOM_CASE(sin) EINLOOM_CASE(cos) EINLOOM_CASE(tan) EINLOOM_CASE(sinh) EINLOOM_CASE(cosh)
    EINLOOM_CASE(asin) EINLOOM_CASE(acos) EINLOOM_CASE(atan) EINLOOM_CASE(asinh)
    EINLOOM_CASE(acosh) EINLOOM_CASE(atanh) EINLOOM_CASE(ceil) EINLOOM_CASE(floor)
    EINLOOM_CASE(mish) EINLOOM_CASE(swish) EINLOOM_CASE(softplus) EINLOOM_CASE(softsign)
    // clang-format on
#undef EINLOOM_CASE
                      case Op::exp:
    apply_interleaved<T, RealFunctions<T>::exp>(in, out, count);
    return true;
    case Op::tanh: apply_interleaved<T, RealFunctions<T>::tanh>(in, out, count); return true;
    case Op::sigmoid: apply_interleaved<T, RealFunctions<T>::sigmoid>(in, out, count); return true;
    default: return false;
  }
}

/// In unsigned lanes, so that the least value wraps.
template <class T>
bool apply_integer(Op op, bool is_signed, const void* in, void* out, std::int64_t count) {
  using V = Vec<T>;
  if (op == Op::neg) {
    for_lanes<T>(out, count, [](V x) { return -x; }, in);
    return true;
  }
  if (!is_signed || (op != Op::abs && op != Op::relu)) return false;
  const V keep = broadcast<V>(op == Op::abs ? static_cast<T>(-1) : 0);
  for_lanes<T>(
      out, count,
      [keep](V x) { return bits_as<Vec<std::make_signed_t<T>>>(x) < 0 ? -x & keep : x; }, in);
  return true;
}

using Complex = __complex__ double;

Complex complex_sigmoid(Complex z) {
  const Complex e = __builtin_cexp(__real__ z < 0 ? z : -z);
  return __real__ z < 0 ? e / (1.0 + e) : 1.0 / (1.0 + e);
}

Complex evaluate(Op op, Complex z) {
  switch (op) {
    case Op::sqrt: return __builtin_csqrt(z);
    case Op::rcp: return 1.0 / z;
    case Op::sigmoid: return complex_sigmoid(z);
    case Op::tanh: return __builtin_ctanh(z);
    case Op::exp: return __builtin_cexp(z);
    case Op::log: return __builtin_clog(z);
    case Op::abs: return __builtin_cabs(z);
    case Op::sin: return __builtin_csin(z);
    case Op::cos: return __builtin_ccos(z);
    case Op::tan: return __builtin_ctan(z);
    case Op::sinh: return __builtin_csinh(z);
    case Op::cosh: return __builtin_ccosh(z);
    case Op::asin: return __builtin_casin(z);
    case Op::acos: return __builtin_cacos(z);
    case Op::atan: return __builtin_catan(z);
    case Op::asinh: return __builtin_casinh(z);
    case Op::acosh: return __builtin_cacosh(z);
    case Op::atanh: return __builtin_catanh(z);
    case Op::swish: return z * complex_sigmoid(z);
    case Op::softsign: return z / (1.0 + __builtin_cabs(z));
    default: return z;
  }
}

/// Conjugation and negation are vectorised. The others are libm's, in double precision.
template <class T>
bool apply_complex(Op op, const void* in, void* out, std::int64_t count) {
  using V = Vec<T>;
  if (op == Op::identity) return false;
  if (op == Op::neg) return apply_real<T>(op, in, out, 2 * count);
  if (op == Op::conj) {
    for_lanes<T>(out, 2 * count, [signs = alternate<V>(1, -1)](V z) { return z * signs; }, in);
    return true;
  }
  for (std::int64_t i = 0; i < 2 * count; i += 2) {
    const T* const parts = static_cast<const T*>(in) + i;
    const Complex value = evaluate(op, Complex{parts[0], parts[1]});
    static_cast<T*>(out)[i] = static_cast<T>(__real__ value);
    static_cast<T*>(out)[i + 1] = static_cast<T>(__imag__ value);
  }
  return true;
}

bool apply(Op op, DType type, const void* in, void* out, std::int64_t count) {
  switch (type) {
    case DType::f32: return apply_real<float>(op, in, out, count);
    case DType::f64: return apply_real<double>(op, in, out, count);
    case DType::c64: return apply_complex<float>(op, in, out, count);
    case DType::c128: return apply_complex<double>(op, in, out, count);
    case DType::i8:
    case DType::u8: return apply_integer<std::uint8_t>(op, type == DType::i8, in, out, count);
    case DType::i16:
    case DType::u16: return apply_integer<std::uint16_t>(op, type == DType::i16, in, out, count);
    case DType::i32:
    case DType::u32: return apply_integer<std::uint32_t>(op, type == DType::i32, in, out, count);
    case DType::i64:
    case DType::u64: return apply_integer<std::uint64_t>(op, type == DType::i64, in, out, count);
    default: return false;
  }
}

}  // namespace

void unary(Op op, DType type, const void* in, void* out, std::int64_t count) {
  if (!apply(op, type, in, out, count) && in != out) convert(type, in, 1, type, out, 1, count);
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
