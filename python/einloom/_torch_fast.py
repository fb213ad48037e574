"""The fast path for plain tensors: those on the CPU that nobody but autograd is watching."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from . import _call, _kernels, _torch, _types
from . import _einloom as native
from ._arguments import Options
from ._torch_operator import Direct, gradients_of, records, save
from ._torch_step import Step, derivative, step
from ._torch_watchers import are_plain

Arrays = tuple[native.Array, ...]
#: Runs and records a call, given the tensors and their memory.
Recorder = Callable[[Sequence[Any], Arrays], Any]


def borrow(operands: Sequence[Any]) -> Arrays | None:
    """Their memory, if they are all plain tensors."""
    if not are_plain(operands):
        return None
    arrays = []
    try:
        for x in operands:
            is_conj = x.is_conj()
            arrays.append(native.from_dlpack(to_dlpack(x.conj() if is_conj else x), is_conj))
    except (BufferError, TypeError, ValueError):  # Of a strange type, misaligned or with no memory.
        return None
    return tuple(arrays)


def _attempt(
    fast: native.FastPath, operands: Sequence[Any], out: Any, scalars: Any, settings: Any
) -> Any:
    """As `fast.call`. One more setting says whether autograd records the call."""
    if out is not None or (arrays := borrow(operands)) is None:
        return None
    result = fast.call(arrays, None, scalars, (*settings, records(operands)))
    if type(result) is native.Array:
        return from_dlpack(result.to_dlpack())
    return result and result(operands, arrays)


def learn(
    equation: str, signature: bytes, options: Options, alpha: Any, beta: Any, is_recorded: bool
) -> native.Kernel | Recorder | None:
    """None if PyTorch's rules for types come into it, or the derivatives are not simple."""
    inputs, _ = native.read_signature(signature)
    dtype = inputs[0].dtype
    is_of_one_type = all(spec.dtype == dtype for spec in inputs) and alpha.imag == 0
    if not (_types.is_inexact(dtype) and is_of_one_type) or options.dtype or options.order or beta:
        return None
    if is_recorded and (len(inputs) != 2 or alpha != 1 or options.conj or options.memory_limit):
        return None
    kernel = _kernels.make(equation, signature, options._replace(dtype=dtype), torch_rules=True)
    return recorder(equation, inputs, kernel, options.precision) if is_recorded else kernel


def recorder(
    equation: str, inputs: Sequence[native.Spec], kernel: native.Kernel, precision: str
) -> Recorder | None:
    """For a pair of tensors of one type, if each one's gradient is just another contraction."""
    if len(inputs) != 2:
        return None
    explicit, _ = _torch.analyse(equation, tuple(spec.shape for spec in inputs))
    what = step(explicit, getattr(torch, inputs[0].dtype), 1, precision, "auto", None)
    network = native.network(explicit, [spec.shape for spec in inputs])
    gradients = []
    for index, (spec, labels) in enumerate(zip(inputs, network.inputs, strict=True)):
        inner, missing, _ = derivative(what, index, (False,) * len(labels))
        if missing or spec.shape != tuple(network.extents[label] for label in labels):
            return None
        gradients.append((inner.equation, _dense_like(spec), precision))
    return lambda operands, arrays: _apply((what, kernel, arrays, gradients), *operands)


def _dense_like(spec: native.Spec) -> tuple[int, ...]:
    """Strides for a gradient. Autograd would copy one whose axes were in another order."""
    strides, size = [0] * len(spec.shape), 1
    for axis in sorted(range(len(strides)), key=lambda axis: (spec.strides[axis], -axis)):
        strides[axis], size = size, size * spec.shape[axis]
    return tuple(strides)


def _learn_gradient(
    signature: bytes, _: Any, equation: str, strides: tuple[int, ...], precision: str
) -> native.Kernel:
    (gradient, other), _ = native.read_signature(signature)
    network = native.network(equation, [gradient.shape, other.shape])
    inputs = [gradient, other.conjugated() if other.dtype.startswith("complex") else other]
    output = native.Spec(other.dtype, network.shape, "cpu", strides)
    return native.Kernel(
        native.search(network, other.dtype, "auto", None), inputs, output, precision
    )


_GRADIENTS = native.FastPath(_learn_gradient)


class _Pair(Direct):
    """`Direct`, with the least Python between the kernels."""

    @staticmethod
    def forward(ctx: Any, plan: tuple[Step, native.Kernel, Arrays, Any], *operands: Any) -> Any:  # type: ignore[override]
        what, kernel, arrays, ctx.gradients = plan
        save(ctx, what, operands)
        return from_dlpack(kernel.call(arrays, None, (1, 0)).to_dlpack())

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        saved = ctx.saved_tensors  # A checkpoint allows only one reading.
        others = {i: saved[1 - i] for i in (0, 1) if ctx.needs_input_grad[1 + i]}
        arrays = None if torch.is_grad_enabled() else borrow((gradient, *others.values()))
        if arrays is None:
            return None, *gradients_of(ctx, saved, gradient)
        results: list[Any] = [None] * 3
        for index, other in zip(others, arrays[1:], strict=True):
            result = _GRADIENTS.call((arrays[0], other), None, (1, 0), ctx.gradients[index])
            results[1 + index] = from_dlpack(result.to_dlpack())
        return tuple(results)


# `Function.apply` first looks for the transforms that plain tensors are free of.
_apply = super(torch.autograd.Function, _Pair).apply

_call.on_tensors = _attempt
