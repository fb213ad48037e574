"""Reductions and fused element-wise operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from . import _einloom as native
from ._call import Call, speaking_as

Binary = Literal["add", "mul", "max", "min"]


def _network(operation: str, equation: str, call: Call) -> native.Network:
    if not isinstance(equation, str):
        raise TypeError(f"{operation}: the equation is a {type(equation).__name__}, not text")
    with speaking_as(operation):
        return native.network(equation, [array.shape for array in call.inputs])


def reduce(
    equation: str,
    a: Any,
    /,
    op: Binary = "add",
    unary: str = "identity",
    alpha: complex = 1,
    beta: complex = 0,
    out: Any = None,
) -> Any:
    """Computes ``alpha * op(unary(a)) + beta * out``, over the labels that the output lacks.

    ``reduce("ij->j", a, op="max", unary="abs")`` is the largest magnitude in each column.

    Args:
        equation: As for `einsum`, with one operand.
        a: The array, as for `einsum`.
        op: How elements are folded. An empty "max" or "min" is refused.
        unary: Applied to each element first: any of the names that `elementwise` takes.
        alpha: Scales the result.
        beta: Adds this multiple of what `out` held.
        out: Receives the result, and is returned.

    Returns:
        An array of the promoted type of `a` and `out`.
    """
    call = Call("reduce", [a], out)
    network = _network("reduce", equation, call)
    dtype = call.settle(factors=[alpha], beta=beta)
    output = call.output(native.Spec(dtype, network.shape, call.device))
    with speaking_as("reduce"):
        term = (call.inputs[0], network.inputs[0], str(unary), alpha)
        native.reduce(term, (output, network.output, "identity", beta), str(op), call.stream)
    return call.finish()


def _each(name: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"elementwise: {name} has {len(values)} entries but needs {count}")
    return values


def elementwise(
    equation: str,
    /,
    *operands: Any,
    unary: str | Sequence[str] = "identity",
    binary: Binary | Sequence[Binary] = "add",
    scale: complex | Sequence[complex] = 1,
    grouping: Literal["left", "right"] = "left",
    out: Any = None,
) -> Any:
    """Combines one, two or three arrays, each permuted or broadcast, in a single pass.

    Each operand becomes a term, ``scale[i] * unary[i](operands[i])``. With three terms and
    ``binary=(f, g)``, the result is ``g(f(A, B), C)``, or ``g(A, f(B, C))`` if grouped right.

    Args:
        equation: As for `einsum`. The output has every label.
        operands: The arrays, as for `einsum`.
        unary: One name for all operands, or one each: identity, sqrt, relu, conj, rcp, sigmoid,
            tanh, exp, log, abs, neg, sin, cos, tan, sinh, cosh, asin, acos, atan, asinh, acosh,
            atanh, ceil, floor, mish, swish, softplus or softsign.
        binary: One name for all joins, or one each.
        scale: One number for all operands, or one each. An operand scaled by 0 is not read.
        grouping: Which two of three terms are joined first.
        out: Receives the result, and is returned. It may overlap the operands.

    Returns:
        An array of the promoted type of the operands and `out`.
    """
    count = len(operands)
    if not 1 <= count <= 3:
        raise ValueError(f"elementwise: there are {count} operands, not one, two or three")
    if grouping not in ("left", "right"):
        raise ValueError(f"elementwise: grouping is {grouping!r}, not left or right")
    unaries = map(str, _each("unary", unary, count))
    joins = list(map(str, _each("binary", binary, count - 1)))
    scales = _each("scale", scale, count)

    call = Call("elementwise", operands, out)
    network = _network("elementwise", equation, call)
    inputs, kept = network.inputs, network.output
    for index, labels in enumerate(inputs):
        if lost := set(labels).difference(kept):
            raise ValueError(
                f"elementwise: label '{network.name(min(lost))}' of operand {index} "
                "is not in the output"
            )
    output = call.output(native.Spec(call.settle(factors=scales), network.shape, call.device))
    with speaking_as("elementwise"):
        terms = zip(call.inputs, inputs, unaries, scales, strict=True)
        result = (output, kept, "identity", 1)
        native.elementwise(terms, result, joins, grouping == "right", call.stream)
    return call.finish()
