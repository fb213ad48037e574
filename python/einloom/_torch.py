"""einsum by PyTorch's rules: from a call on tensors to the contractions that it stands for."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import handle_torch_function

from . import _einloom as native
from . import _types
from ._arguments import ELLIPSIS, Equation, Options, symbol
from ._frameworks import TORCH, is_followed, view_places
from ._torch_operator import contract, records
from ._torch_step import (
    REMEMBERED,
    Shapes,
    are_static,
    by_pairs,
    flatten,
    join,
    split,
    stand_ins,
    step,
    unflatten,
)
from ._torch_types import result_type

_TORCH_GRAMMAR = frozenset(string.ascii_letters + " ,.->")


@functools.lru_cache(REMEMBERED)
def analyse(equation: str, shapes: Shapes) -> tuple[str, list[int] | None]:
    """The equation with an output and no ellipsis, and `view_places`."""
    network = native.network(equation, shapes, may_sum_ellipsis=True)
    terms = ["".join(map(symbol, labels)) for labels in network.inputs]
    return join(terms, "".join(map(symbol, network.output))), view_places(network)


def _reversed(tensor: Any) -> Any:
    return tensor.permute(list(range(tensor.ndim))[::-1])


def evaluate(
    equation: str,
    operands: list[Any],
    dtype_name: str | None,
    order: str | None,
    casting: str,
    alpha: complex,
    precision: str,
    optimize: str,
    path: list[int],
    memory_limit: int | None,
    is_tensordot: bool,
    contract: Callable[..., Any] = contract,
) -> Any:
    """Its arguments, but the last, are all of types that a compiled graph can hold."""
    shapes = tuple([operand.shape for operand in operands])
    is_static = are_static(shapes)
    if not is_static:  # A compiler has left extents open. The operator will check the real ones.
        shapes = stand_ins(shapes)
    if isinstance(alpha, (torch.SymInt, torch.SymFloat)):  # A graph is for one value of it.
        alpha = int(alpha) if isinstance(alpha, torch.SymInt) else float(alpha)
    equation, places = analyse(equation, shapes)
    if places is not None and dtype_name is None and order is None and alpha == 1:
        return TORCH.view(operands[0], places)

    if dtype_name is None:
        dtype = result_type(equation, shapes, operands, is_tensordot)
        # Autograd then keeps the smaller copies. Within a limit the kernel converts them in parts.
        if dtype.itemsize < 4 and dtype.is_floating_point and memory_limit is None:
            operands = [x.to(dtype) if x.dtype.itemsize > dtype.itemsize else x for x in operands]
        if alpha.imag != 0:
            dtype = torch.promote_types(dtype, torch.complex64)
    else:
        names = [_types.name_of(operand.dtype) for operand in operands]
        dtype = getattr(torch, _types.settle("einsum", names, None, dtype_name, casting))
    reverse = order == "F" or (order == "A" and all(_reversed(x).is_contiguous() for x in operands))
    if reverse:
        terms, output = split(equation)
        equation = join(terms, output[::-1])

    whole = step(equation, dtype, alpha, precision, unflatten(optimize, path), memory_limit)
    if len(operands) > 2 and records(operands) and is_static and memory_limit is None:
        # Pair by pair, so that the backward pass reuses the intermediates.
        result = by_pairs(whole, operands, shapes, contract)
    else:
        result = contract(whole, *operands)
    return _reversed(result) if reverse else result


def describe(tensor: Any) -> native.Spec:
    """For planning. A tensor that is being followed may have no memory to borrow."""
    device = str(tensor.device) if tensor.is_cuda else "cpu"
    return native.Spec(_types.name_of(tensor.dtype), tensor.shape, device)


# Objects that stand in for tensors.


def hand_over(
    ours: Callable[..., Any],
    arguments: Sequence[Any],
    options: dict[str, Any],
    has_twin: bool = True,
) -> Any:
    """Lets `__torch_function__` take a call. With `has_twin`, PyTorch's function would do the same.

    Such an object is likely to know only that one. A proxy records either, so its graph keeps ours.
    """
    arguments = [_from_numpy(x) if isinstance(x, np.ndarray) else x for x in arguments]
    options = {name: value for name, value in options.items() if value is not None}
    if has_twin and not any(isinstance(x, torch.fx.Proxy) for x in arguments):
        return getattr(torch, ours.__name__)(*arguments, **options)
    return handle_torch_function(ours, arguments, *arguments, **options)


def hand_over_einsum(
    ours: Callable[..., Any],
    equation: Equation,
    operands: Sequence[Any],
    out: Any,
    options: Options,
    alpha: Any,
    beta: Any,
) -> Any:
    text = as_text(equation)
    given = {**options._asdict(), "alpha": alpha, "beta": beta}
    usual = {**Options._field_defaults, "alpha": 1, "beta": 0}
    changed = {name: value for name, value in given.items() if value != usual[name]}
    if options.optimize == "none":
        changed["optimize"] = False
    has_twin = not changed and out is None and _TORCH_GRAMMAR.issuperset(text)
    return hand_over(ours, (text, *operands), {**changed, "out": out}, has_twin)


# The way in. torch.compile traces these, so they call nothing native.


def should_record(operands: Sequence[Any]) -> bool:
    """Whether PyTorch has to see the call. Tensors mixed with other arrays may do without."""
    return all(isinstance(x, (torch.Tensor, int, float, complex)) for x in operands) or any(
        is_followed(x) for x in operands
    )


def cannot_broadcast(x: Any, y: Any) -> bool:
    """Whether two extents are known to clash. Open ones are left to the operator."""
    if torch.compiler.is_compiling() or not are_static([(x, y)]):
        return False
    return bool(x != y and x != 1 and y != 1)


def _from_numpy(array: Any) -> Any:
    """A copy. `torch.from_numpy` alone refuses the other byte order and the types of ml_dtypes."""
    if torch.compiler.is_dynamo_compiling():  # It has made a tensor of the array already.
        return torch.as_tensor(array)
    name = _types.name_of(array.dtype)
    copy = array.astype(array.dtype.newbyteorder("="))
    bits = copy.view(f"i{copy.itemsize}") if name in _types.SMALL_FLOATS else copy
    return torch.from_numpy(bits).view(getattr(torch, name))


def _as_tensors(operands: Sequence[Any]) -> list[Any]:
    tensors = [x for x in operands if isinstance(x, torch.Tensor)]
    if len(tensors) == len(operands):
        return tensors

    def convert(other: Any) -> Any:
        if not isinstance(other, (int, float, complex)):
            return _from_numpy(np.asarray(other))
        # As in PyTorch's arithmetic, a Python number does not widen the tensors.
        dtypes = [torch.result_type(tensor, other) for tensor in tensors]
        return tensors[0].new_tensor(other, dtype=functools.reduce(torch.promote_types, dtypes))

    return [x if isinstance(x, torch.Tensor) else convert(x) for x in operands]


def as_text(equation: Equation) -> str:
    if isinstance(equation, str):
        return equation
    inputs, output = equation
    labels = sorted({label for term in (*inputs, output or ()) for label in term} - {ELLIPSIS})
    spelling = {label: symbol(rank) for rank, label in enumerate(labels)}
    spelling[ELLIPSIS] = "..."
    terms = ["".join([spelling[label] for label in term]) for term in (*inputs, output or ())]
    return ",".join(terms[:-1]) if output is None else join(terms[:-1], terms[-1])


def einsum(
    equation: Equation,
    operands: Sequence[Any],
    options: Options,
    alpha: Any,
    is_tensordot: bool = False,
) -> Any:
    tensors = _as_tensors(operands)
    if options.conj:
        tensors = [x.conj() if flag else x for x, flag in zip(tensors, options.conj, strict=True)]
    if hasattr(alpha, "item") and not isinstance(alpha, torch.Tensor):
        alpha = alpha.item()
    if not isinstance(alpha, (int, float, complex)):
        raise TypeError(f"einsum: alpha is a {type(alpha).__name__}, not a number")
    run = evaluate
    if torch.compiler.is_compiling():
        from . import _torch_compile

        run = _torch_compile.evaluate
    dtype, order, casting, optimize, precision, limit, _ = options
    text = as_text(equation)
    choices = (precision, *flatten(optimize), limit, is_tensordot)
    return run(text, tensors, dtype, order, casting, alpha, *choices)
