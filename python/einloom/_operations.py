"""Reductions and fused element-wise operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from . import _call
from . import _einloom as native
from ._call import CPU_STREAM, Call, check_out, settle, speaking_as

Binary = Literal["add", "mul", "max", "min"]

#: From the inputs, `out`, the stream, the scalars and the settings.
_Planner = Callable[..., native.Routine]


def _network(operation: str, equation: str, inputs: Sequence[native.Spec]) -> native.Network:
    if not isinstance(equation, str):
        raise TypeError(f"{operation}: the equation is a {type(equation).__name__}, not text")
    with speaking_as(operation):
        return native.network(equation, [spec.shape for spec in inputs])


def _learn(
    plan: _Planner, signature: bytes, scalars: Any, settings: Any, is_recorded: bool = False
) -> native.Routine | None:
    inputs, out = native.read_signature(signature)
    if is_recorded or any(x.conjugate or not x.is_native for x in [*inputs, out] if x):
        return None
    return plan(inputs, out, CPU_STREAM, scalars, *settings)


def _run(
    operation: str,
    plan: _Planner,
    operands: tuple[Any, ...],
    out: Any,
    scalars: tuple[Any, ...],
    settings: tuple[Any, ...],
) -> Any:
    """For arrays of any kind."""
    call = Call(operation, operands, out)
    routine = plan(call.inputs, call.target, call.stream, scalars, *settings)
    output = call.output(routine.output)
    routine.call(tuple(call.inputs), output, scalars)
    return call.finish()


def _plan_reduction(
    inputs: Sequence[native.Spec],
    out: native.Spec | None,
    stream: native.Stream,
    scalars: tuple[Any, ...],
    equation: str,
    op: str,
    unary: str,
) -> native.Routine:
    network = _network("reduce", equation, inputs)
    dtype = settle("reduce", inputs, out, factors=scalars[:1], beta=scalars[1])
    check_out("reduce", out, network.shape)
    output = out or native.Spec(dtype, network.shape, inputs[0].device)
    result = (output, network.output, "identity")
    return native.reduction((inputs[0], network.inputs[0], str(unary)), result, str(op), stream)


_REDUCE = native.FastPath(partial(_learn, _plan_reduction))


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
    operands, scalars, settings = (a,), (alpha, beta), (equation, op, unary)
    if type(a) is np.ndarray:
        result = _REDUCE.call(operands, out, scalars, (settings,))
    else:
        result = _call.on_tensors(_REDUCE, operands, out, scalars, (settings,))
    if result is None:
        return _run("reduce", _plan_reduction, operands, out, scalars, settings)
    return result


def _each(name: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"elementwise: {name} has {len(values)} entries but needs {count}")
    return values


def _plan_elementwise(
    inputs: Sequence[native.Spec],
    out: native.Spec | None,
    stream: native.Stream,
    scales: tuple[Any, ...],
    equation: str,
    unary: str | Sequence[str],
    binary: str | Sequence[str],
    grouping: str,
) -> native.Routine:
    if grouping not in ("left", "right"):
        raise ValueError(f"elementwise: grouping is {grouping!r}, not left or right")
    unaries = map(str, _each("unary", unary, len(inputs)))
    joins = list(map(str, _each("binary", binary, len(inputs) - 1)))
    network = _network("elementwise", equation, inputs)
    for index, labels in enumerate(network.inputs):
        if lost := set(labels).difference(network.output):
            raise ValueError(
                f"elementwise: label '{network.name(min(lost))}' of operand {index} "
                "is not in the output"
            )
    dtype = settle("elementwise", inputs, out, factors=_each("scale", scales, len(inputs)))
    check_out("elementwise", out, network.shape)
    terms = zip(inputs, network.inputs, unaries, strict=True)
    output = out or native.Spec(dtype, network.shape, inputs[0].device)
    result = (output, network.output, "identity")
    return native.elementwise(terms, result, joins, grouping == "right", stream)


_ELEMENTWISE = native.FastPath(partial(_learn, _plan_elementwise))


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
    scales = tuple(scale) if isinstance(scale, (list, tuple)) else (scale,) * count
    settings = (equation, unary, binary, grouping)
    if type(operands[0]) is np.ndarray:
        result = _ELEMENTWISE.call(operands, out, scales, (settings,))
    else:
        result = _call.on_tensors(_ELEMENTWISE, operands, out, scales, (settings,))
    if result is None:
        return _run("elementwise", _plan_elementwise, operands, out, scales, settings)
    return result
