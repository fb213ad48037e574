"""Makes kernels from signatures, and remembers the recent ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _einloom as native
from ._arguments import Equation, Options
from ._call import Call

# A kernel takes a few kilobytes for each operand, so few of the large ones are kept.
_FEW_OPERANDS = 16
_SMALL_ENTRIES = 1024
_LARGE_ENTRIES = 16


def _is_column_major(spec: native.Spec) -> bool:
    expected = 1 if spec.is_native else spec.itemsize
    for extent, stride in zip(spec.shape, spec.strides, strict=True):
        if extent > 1 and stride != expected:
            return 0 in spec.shape
        expected *= extent
    return True


def bind(
    plan: native.NetworkPlan,
    signature: bytes,
    precision: str,
    order: str | None = None,
    conj: Sequence[bool] | None = None,
) -> native.Kernel:
    """A kernel that follows `plan` on arrays with this signature."""
    inputs, output = native.read_signature(signature)
    for index, flag in enumerate(conj or ()):
        if flag and inputs[index].dtype.startswith("complex"):
            inputs[index] = inputs[index].conjugated()
    if order == "A":
        order = "F" if all(map(_is_column_major, inputs)) else "C"
    return native.Kernel(plan, inputs, output or plan.result_spec(inputs, order or "C"), precision)


@functools.lru_cache(_LARGE_ENTRIES)
def _search(
    equation: Equation,
    shapes: tuple[tuple[int, ...], ...],
    options: Options,
    torch_rules: bool,
    out_dtype: str | None,
) -> native.NetworkPlan:
    """Remembered, so that new strides or another number of threads do not cost a new search."""
    assert options.dtype is not None
    network = native.network(equation, shapes, torch_rules or options.sums_ellipsis)
    limit = options.memory_limit
    return native.search(network, options.dtype, options.optimize, limit, output=out_dtype)


def make(
    equation: Equation, signature: bytes, options: Options, torch_rules: bool = False
) -> native.Kernel:
    """`options.dtype` has been settled."""
    inputs, out = native.read_signature(signature)
    shapes = tuple(spec.shape for spec in inputs)
    # Slices need room for a sum that a coarser output could not hold.
    out_dtype = out.dtype if out and options.memory_limit is not None else None
    plan = _search(equation, shapes, options, torch_rules, out_dtype)
    return bind(plan, signature, options.precision, options.order, options.conj)


def signature_of(inputs: Sequence[native.Spec], output: native.Spec | None) -> bytes:
    signature = native.signature(tuple(inputs), output)
    assert signature is not None
    return signature


def run(
    kernel: native.Kernel,
    call: Call,
    alpha: Any = 1,
    beta: Any = 0,
    slices: Sequence[range] | None = None,
    listener: Callable[[float], object] | None = None,
) -> Any:
    """The rest of a call whose type has been settled."""
    if call.target is None:
        kernel.require_memory_with_output()
    output = call.output(kernel.output)
    if call.sign < 0:
        alpha = -(alpha.item() if hasattr(alpha, "item") else alpha)  # An unsigned one would wrap.
    kernel.run(tuple(call.inputs), output, alpha, beta, call.stream, slices, listener)
    return call.finish()


_MAKE = functools.lru_cache(_SMALL_ENTRIES)(make), functools.lru_cache(_LARGE_ENTRIES)(make)


def contract(
    equation: Equation,
    call: Call,
    options: Options,
    alpha: Any = 1,
    beta: Any = 0,
    torch_rules: bool = False,
) -> Any:
    """An einsum of any arrays, always into memory other than theirs or into `out`."""
    dtype = call.settle(options.dtype, options.casting, [alpha], beta)
    recall = _MAKE[len(call.inputs) > _FEW_OPERANDS]
    signature = signature_of(call.inputs, call.target)
    kernel = recall(equation, signature, options._replace(dtype=dtype), torch_rules)
    return run(kernel, call, alpha, beta)
