// Whether operands fit an einsum's network and type.

#include "core/checked.hpp"
#include "core/dtypes.hpp"
#include "core/message.hpp"
#include "execution/executable.hpp"
#include "problem/formula.hpp"

namespace einloom::detail {
namespace {

template <class... Name>
void check_description(const EinsumOperand& operand, const Shape& shape, const Name&... name) {
  if (size_of(operand.dtype) == 0) {
    fail<TypeError>("einsum: ", name..., " has the unknown element type number ",
                    static_cast<int>(operand.dtype));
  }
  if (operand.layout.shape() != shape) {
    fail("einsum: ", name..., " has shape ", operand.layout.shape(), " but must have ", shape);
  }
  if (!is_addressable(operand.layout, operand.dtype)) {
    fail("einsum: ", name..., " (", operand.layout, " of ", operand.dtype,
         ") is too large to address");
  }
}

}  // namespace

void check_operands(const Network& network, DType dtype, std::span<const EinsumOperand> inputs,
                    const EinsumOperand& output) {
  const DType compute = compute_type(dtype);
  if (std::ssize(inputs) != network.operands()) {
    fail("einsum: the plan is for ", network.operands(), " operands but got ", inputs.size());
  }
  check_description(output, network.output_shape(), "the output");
  if (output.op != Op::identity) fail("einsum: the output cannot take the operator ", output.op);
  for (int i = 0; i < network.operands(); ++i) {
    const EinsumOperand& input = inputs[i];
    check_description(input, network.shapes[i], "operand ", i);
    if (loses_kind(input.dtype, output.dtype)) {
      fail<TypeError>("einsum: operand ", i, " (", input.layout.shape(), ") is ", input.dtype,
                      " but the output is ", output.dtype, ", which cannot hold it");
    }
    if (!is_unary(input.op) || !has_meaning(input.op, compute)) {
      fail<TypeError>("einsum: operand ", i, " cannot take the operator ", input.op, " in ",
                      compute);
    }
    // Beside a u64 it is read modulo 2^64, which forgets its sign.
    const bool needs_sign =
        !ignores_sign(input.op) && input.op != Op::ceil && input.op != Op::floor;
    if (compute == DType::u64 && kind_of(input.dtype) == Kind::signed_integer && needs_sign) {
      fail<TypeError>("einsum: operand ", i, " is ", input.dtype, ", and the operator ", input.op,
                      " cannot mix u64 with signed integers");
    }
  }
}

}  // namespace einloom::detail
