#pragma once

// What `Tensor`'s copies, fills and arithmetic share: temporaries, and a walk in pieces.

#include <cstdint>
#include <functional>

#include <einloom/operand.hpp>
#include <einloom/stream.hpp>
#include <einloom/tensor_ref.hpp>

namespace einloom::detail {

/// A row-major, uninitialised tensor from the process's pool.
TensorRef temporary(DType dtype, const Shape& shape, Device device = {}, const Stream& stream = {});

/// `tensor` itself if it is row-major, of this type and on the CPU; otherwise such a copy.
ConstTensorRef dense_on_host(const ConstTensorRef& tensor, DType dtype, const Stream& stream = {});

/// The same memory in another layout.
TensorRef with_layout(const TensorRef& tensor, Layout layout);
ConstTensorRef with_layout(const ConstTensorRef& tensor, Layout layout);

/// Labels each mode with its number.
Operand numbered(const ConstTensorRef& tensor, Op unary = Op::identity);

/// A run of elements, in row-major order, that any layout of the shape can show as one view.
struct Piece {
  Index corner;
  Shape shape;
  std::int64_t first = 0;  ///< how many elements come before it

  Layout of(const Layout& whole) const;
};

/// Covers a shape with pieces small enough to stay in cache.
void for_each_piece(const Shape& shape, const std::function<void(const Piece&)>& visit);

}  // namespace einloom::detail
