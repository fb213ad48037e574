#pragma once

// What one instruction set's kernels export.
//
// Every source file in this directory is compiled once per table, into the namespace
// `einloom::detail::cpu::EINLOOM_TABLE`, with vectors of EINLOOM_VECTOR_BYTES. None may call an
// inline function from outside that namespace, the standard library's included: the linker keeps
// one copy of such a function for everyone, and it may be the AVX-512 one.

#include <cstdint>

#include <einloom/dtype.hpp>
#include <einloom/op.hpp>

namespace einloom::detail::cpu {

inline constexpr int line_bytes = 64;
/// Every instruction set shuffles cheaply within this many bytes of a vector.
inline constexpr int window_bytes = 16;

struct ContractionKernels;
struct GroupedKernels;
struct InterleavedKernels;
struct MapKernels;
struct PanelKernels;

struct KernelTable {
  const char* name;
  int vector_bytes;

  /// Converts `count` elements between any two types, rounding once. Strides are in elements, and
  /// the two rows do not overlap. Integers wrap; a float goes to an integer by truncating and
  /// saturating, NaN giving 0; a complex number goes to a real one by losing its imaginary part.
  void (*convert)(DType from, const void* in, std::int64_t in_stride, DType to, void* out,
                  std::int64_t out_stride, std::int64_t count);

  /// Applies a unary operator, which has a meaning for it, to a contiguous row of a compute type.
  /// `out` may be `in`.
  void (*unary)(Op op, DType type, const void* in, void* out, std::int64_t count);

  const MapKernels* map;
  const ContractionKernels* contraction;
  const PanelKernels* panel;
  const InterleavedKernels* interleaved;
  const GroupedKernels* grouped;
};

}  // namespace einloom::detail::cpu
