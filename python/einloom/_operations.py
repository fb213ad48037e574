"""Reductions and fused element-wise operations."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from . import _einloom as native
from . import _torch_loader, _types
from ._call import Call, check_out

Binary = Literal["add", "mul", "max", "min"]


def _each(name: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"elementwise: {name} has {len(values)} entries but needs {count}")
    return values


def _plan(inputs: Sequence[native.Spec], out: Any, scalars: Any, settings: Any) -> native.Routine:
    operation, equation, unary, binary, grouping = settings
    if grouping not in ("left", "right"):
        raise ValueError(f"elementwise: grouping is {grouping!r}, not left or right")
    if not isinstance(equation, str):
        raise TypeError(f"{operation}: the equation is a {type(equation).__name__}, not text")
    count, reduces = len(inputs), operation == "reduce"
    network = native.network(equation, [spec.shape for spec in inputs], operation=operation)
    if reduces:
        unary, binary, factors, beta = [unary], [binary], scalars[:1], scalars[1]
    else:
        unary, binary = _each("unary", unary, count), _each("binary", binary, count - 1)
        factors, beta = _each("scale", scalars, count), 0
        for index, labels in enumerate(network.inputs):
            if lost := set(labels).difference(network.output):
                raise ValueError(
                    f"elementwise: label '{network.name(min(lost))}' of operand {index} "
                    "is not in the output"
                )
    dtype = _types.settle(operation, inputs, out, factors=factors, beta=beta)
    check_out(operation, out, network.shape)
    specs = [*inputs, out or native.Spec(dtype, network.shape, inputs[0].device)]
    names = list(map(str, unary)), list(map(str, binary))
    return native.operation(network, specs, *names, reduces, grouping == "right")


def _learn(inputs: Any, out: Any, scalars: Any, settings: Any, is_recorded: bool = False) -> Any:
    if is_recorded or any(x.conjugate or not x.is_native for x in [*inputs, out] if x):
        return None
    return _plan(inputs, out, scalars, settings)


_REDUCE, _ELEMENTWISE = native.FastPath(_learn), native.FastPath(_learn)


def _run(operands: tuple[Any, ...], out: Any, scalars: tuple[Any, ...], settings: Any) -> Any:
    """For arrays of any kind."""
    call = Call(settings[0], operands, out)
    return call.run(_plan(call.inputs, call.target, scalars, settings), scalars)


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
    operands, scalars, settings = (a,), (alpha, beta), ("reduce", equation, unary, op, "left")
    if type(a) is np.ndarray:
        result = _REDUCE.call(operands, out, scalars, (settings,))
    else:
        result = _torch_loader.attempt(_REDUCE, operands, out, scalars, (settings,))
    return _run(operands, out, scalars, settings) if result is None else result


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
        unary: One name for all operands, or one each, such as ``"exp"`` or ``"relu"``.
            The manual's page on operations says which types each one takes.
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
    settings = ("elementwise", equation, unary, binary, grouping)
    if type(operands[0]) is np.ndarray:
        result = _ELEMENTWISE.call(operands, out, scales, (settings,))
    else:
        result = _torch_loader.attempt(_ELEMENTWISE, operands, out, scales, (settings,))
    return _run(operands, out, scales, settings) if result is None else result


if elementwise.__doc__:
    _NOTE = textwrap.fill(f"The unary operators are {', '.join(native.unary_operators)}.", 88)
    elementwise.__doc__ = f"{inspect.cleandoc(elementwise.__doc__)}\n\n{_NOTE}"
