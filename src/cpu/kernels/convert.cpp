#include "cpu/kernels/rows.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE {
namespace {

template <class F>
void visit(DType type, F f) {
  switch (type) {
#define EINLOOM_CASE(enumerator, Host) \
  case DType::enumerator: return f(static_cast<Host*>(nullptr));
    EINLOOM_FOR_EACH_DTYPE(EINLOOM_CASE)
  }
}

template <class To, class From>
To cast(From x) {
  if constexpr (requires(To y) { y.imag(); }) {
    using Part = typename To::value_type;
    if constexpr (requires { x.imag(); })
      return To(x);
    else
      return To(cast<Part>(x));
  } else if constexpr (requires { x.imag(); }) {
    return cast<To>(x.real());
  } else if constexpr (std::is_arithmetic_v<From>) {
    return static_cast<To>(x);
  } else {
    return static_cast<To>(static_cast<float>(x));
  }
}

}  // namespace

void convert(DType from, const void* in, std::int64_t in_stride, DType to, void* out,
             std::int64_t out_stride, std::int64_t count) {
  visit(from, [&]<class From>(From*) {
    visit(to, [&]<class To>(To*) {
      for (std::int64_t i = 0; i < count; ++i) {
        static_cast<To*>(out)[i * out_stride] =
            cast<To>(static_cast<const From*>(in)[i * in_stride]);
      }
    });
  });
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
