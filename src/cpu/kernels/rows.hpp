#pragma once

// This table's row primitives, for its other kernels to call directly. See `KernelTable`.

#include "cpu/kernels/table.hpp"

namespace einloom::detail::cpu::EINLOOM_TABLE {

void convert(DType from, const void* in, std::int64_t in_stride, DType to, void* out,
             std::int64_t out_stride, std::int64_t count);

void unary(Op op, DType type, const void* in, void* out, std::int64_t count);

}  // namespace einloom::detail::cpu::EINLOOM_TABLE
