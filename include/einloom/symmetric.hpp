#pragma once

// Dense tensors that are symmetric or antisymmetric in some of their modes.

#include <type_traits>
#include <utility>
#include <vector>

#include <einloom/op.hpp>
#include <einloom/shape.hpp>
#include <einloom/tensor_ref.hpp>

namespace einloom {

/// Transposing a tensor by a permutation in `even` leaves it as it is, and by one in `odd` negates
/// it. All that follows from them holds too. They may exchange only modes of equal extents.
struct Permutations {
  std::vector<Index> even;
  std::vector<Index> odd;

  bool empty() const noexcept { return even.empty() && odd.empty(); }
};

/// A dense tensor with a promise of symmetry, as an operand of `einsum` or `Einsum`. Nothing checks
/// that it is kept. Where it pays, a step on the CPU then computes only its distinct elements.
///
///     einsum("abcd,ijcd->ijab", {Symmetric(v, {.odd = {{1, 0, 2, 3}, {0, 1, 3, 2}}}), t}, r);
struct Symmetric {
  /// From a `Tensor` or ref, which is not copied.
  template <class Source>
    requires std::is_convertible_v<const Source&, const ConstTensorRef&>
  Symmetric(const Source& source, Permutations permutations = {})
      : tensor(static_cast<const ConstTensorRef&>(source)), symmetry(std::move(permutations)) {}

  /// With an operator: `{Symmetric(v, pairs), Op::conj}`.
  Symmetric(Symmetric operand, Op unary) : Symmetric(std::move(operand)) { op = unary; }

  ConstTensorRef tensor;
  Permutations symmetry;  ///< before the operator is applied
  Op op = Op::identity;
};

}  // namespace einloom
