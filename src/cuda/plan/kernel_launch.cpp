#include "cuda/plan/kernel_launch.hpp"

#include <algorithm>
#include <array>

#include "core/checked.hpp"
#include "core/dtypes.hpp"

namespace einloom::detail::cuda {
namespace {

Factor factor_of(const Scalar& scalar, DType compute) {
  Factor factor{.is_zero = scalar.is_zero(), .is_one = scalar.is_one()};
  if (!is_floating(compute)) {
    factor.integer = compute == DType::boolean ? scalar.as<bool>() : scalar.as<std::uint64_t>();
    return factor;
  }
  const std::complex<double> value = real_type(compute) == DType::f32
                                         ? std::complex<double>(scalar.as<std::complex<float>>())
                                         : scalar.as<std::complex<double>>();
  factor.real = value.real();
  factor.imag = value.imag();
  return factor;
}

}  // namespace

Value value_of(DType compute) {
  switch (compute) {
    case DType::f32: return Value::f32;
    case DType::f64: return Value::f64;
    case DType::c64: return Value::c64;
    case DType::c128: return Value::c128;
    default: return Value::integer;
  }
}

std::size_t value_bytes(DType compute) {
  return is_floating(compute) ? size_of(compute) : sizeof(std::int64_t);
}

Encoder::Encoder(const Problem& problem, Common& common) : problem_(problem), common_(common) {
  common.kind = problem.kind();
  common.compute = problem.compute;
  common.combine = problem.combine.value_or(BinaryOp::add);
  common.fold = problem.fold.value_or(BinaryOp::add);
  common.merge = problem.merge.value_or(BinaryOp::add);
  for (const Role role : {A, B, C, D}) {
    common.array[role].is_present = has_operand(problem, role);
    common.array[role].dtype = problem.dtype[role];
    common.array[role].element_bytes = static_cast<int>(size_of(problem.dtype[role]));
    const bool does_nothing =
        role == D || (problem.unary[role] == Op::conj && !is_complex(problem.compute));
    if (!does_nothing) common.array[role].unary = problem.unary[role];
  }
}

Group Encoder::group(const Modes& modes) {
  const Group group{size_of(modes), digits_, digits_ + static_cast<int>(modes.size())};
  if (group.end > max_digits) {
    fail("plan: a GPU kernel takes at most ", max_digits, " modes that cannot be fused, not ",
         problem_.modes.size());
  }
  for (const Mode& mode : modes) {
    Digit& digit = common_.digits[digits_++];
    digit.extent = group.is_long() ? Divisor::make<std::uint64_t>(mode.extent)
                                   : Divisor::make<std::uint32_t>(mode.extent);
    for (const Role role : {A, B, C, D}) {
      // Unsigned, since a plan that is only inspected can pass 64 bits.
      digit.stride[role] =
          static_cast<std::int64_t>(mode.stride[role] * size_of(problem_.dtype[role]));
    }
  }
  return group;
}

TiledMatrix Encoder::matrix(const TileModes& modes, int width, int height) {
  // A GPU holds some hundreds of tiles at a time.
  std::int64_t band = 16;
  while (ceil_div(size_of(modes.down), height) % band != 0) --band;
  return {.across = group(modes.across),
          .down = group(modes.down),
          .tiles_across = block_divisor(ceil_div(size_of(modes.across), width)),
          .band = block_divisor(band),
          .log_width = log2_of(width)};
}

void Encoder::pack(Role role, const Modes& modes, int length) {
  if (modes.empty()) return;
  Array& array = common_.array[role];
  array.step = static_cast<std::int64_t>(modes[0].stride[role] * size_of(array.dtype));
  array.is_packed = has_packs(problem_, modes, role, length);
}

Divisor block_divisor(std::int64_t count) {
  return Divisor::make<std::uint32_t>(std::min<std::int64_t>(count, INT32_MAX));
}

void bind(Common& common, const Arguments& arguments, int pack_length) {
  const Scalars& scalars = arguments.scalars;
  const std::array<const void*, 4> pointers{arguments.a, arguments.b, arguments.c, arguments.d};
  // A factor of 0 is how a kernel knows not to read.
  const bool has_product = !scalars.s.is_zero();
  const std::array<Scalar, 4> factors{
      has_product ? scalars.a : 0,
      has_product && common.array[B].is_present ? scalars.b : 0,
      common.array[C].is_present ? scalars.c : 0,
      scalars.s,
  };
  for (const Role role : {A, B, C, D}) {
    Array& array = common.array[role];
    array.data = static_cast<std::byte*>(const_cast<void*>(pointers[role]));
    array.factor = factor_of(factors[role], common.compute);
    const auto address = reinterpret_cast<std::uintptr_t>(array.data);
    const std::size_t element_bytes = size_of(array.dtype);
    if (address % (pack_length * element_bytes) != 0) array.is_packed = false;
    if (role == D || !array.factor.is_zero) require_aligned(role, array.data, array.dtype);
  }
}

void bind(GettParameters& parameters, const Arguments& arguments, int pack_length) {
  bind(static_cast<Common&>(parameters), arguments, pack_length);
  for (const Role role : {A, B}) {
    const Array& array = parameters.array[role];
    GettSide& side = parameters.side[role];
    const auto address = reinterpret_cast<std::uintptr_t>(array.data);
    while (side.log_length > 0 && address % (array.element_bytes << side.log_length) != 0) {
      --side.log_length;
      if (side.route == Route::widened ||
          array.element_bytes << side.log_length < least_copy_bytes) {
        side.route = Route::moved;
        side.log_length = 0;
      }
    }
  }
}

void require_aligned(Role role, const void* pointer, DType dtype) {
  if (reinterpret_cast<std::uintptr_t>(pointer) % size_of(dtype) == 0) return;
  fail("execute: on a GPU an element of ", dtype, " must be aligned to ", size_of(dtype),
       " bytes, and ", role == D ? "the output" : "an input", " is not");
}

}  // namespace einloom::detail::cuda
