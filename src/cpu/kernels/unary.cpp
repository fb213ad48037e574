#include <stdexcept>

#include "cpu/kernels/rows.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE {
namespace {

template <class Part>
void conjugate(void* row, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) static_cast<Part*>(row)[2 * i + 1] *= -1;
}

}  // namespace

void unary(Op op, DType type, const void* in, void* out, std::int64_t count) {
  if (op != Op::identity && op != Op::conj) throw std::logic_error("unary: no kernel");
  if (in != out) convert(type, in, 1, type, out, 1, count);
  if (op == Op::conj && type == DType::c64) conjugate<float>(out, count);
  if (op == Op::conj && type == DType::c128) conjugate<double>(out, count);
}

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
