"""`einsum` and `plan`, where an operand or `out` is a `BlockSparse`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _einloom as native
from . import _types
from ._arguments import Equation, Options
from ._block_sparse import TYPES, BlockSparse, on_cpu
from ._frameworks import NUMPY, TORCH, framework_of
from ._symmetric import Symmetric


class _Typed(NamedTuple):
    dtype: str


class SparseCall:
    """The operands of one call as the native module takes them, and the type to compute in."""

    def __init__(
        self,
        operation: str,
        operands: Sequence[Any],
        out: Any,
        options: Options,
        scalars: tuple[Any, Any] = (1, 0),
    ) -> None:
        self._operation = operation
        inputs = [self._read(f"operand {i}", operand) for i, operand in enumerate(operands)]
        if (
            isinstance(out, Symmetric)
            or not framework_of(out).is_mutable
            or (
                framework_of(out) is NUMPY
                and not isinstance(out, (np.ndarray, BlockSparse, type(None)))
            )
        ):
            raise TypeError(f"{operation}: out cannot be a {type(out).__name__}")
        target = None if out is None else self._read("out", out)
        self.dtype = _types.settle(
            operation,
            [self._typed(f"operand {i}", each) for i, each in enumerate(inputs)],
            None if target is None else self._typed("out", target),
            options.dtype,
            options.casting,
            scalars[:1],
            scalars[1],
        )
        if self.dtype not in TYPES:
            raise TypeError(f"{operation}: a block-sparse einsum cannot compute in {self.dtype}")
        self.inputs = tuple([self._as_blocks(each) for each in inputs])
        self.target = native.Blocks.whole(target) if isinstance(target, np.ndarray) else target

    def _read(self, what: str, operand: Any) -> Any:
        if isinstance(operand, BlockSparse):
            return operand._native
        array = operand.array if isinstance(operand, Symmetric) else operand
        if framework_of(array) is TORCH and what != "out":  # NumPy has no lazy signs, or bfloat16.
            array = array.resolve_conj().resolve_neg()
            array = array.float() if array.is_floating_point() and array.itemsize < 4 else array
        return on_cpu(f"{self._operation}: {what}", array)

    def _typed(self, what: str, operand: Any) -> Any:
        return _Typed(_types.name_of(operand.dtype, f"{self._operation}: {what}: "))

    def _as_blocks(self, operand: Any) -> Any:
        if not isinstance(operand, np.ndarray):
            return operand
        if operand.dtype.name not in TYPES:
            operand = operand.astype(self.dtype)
        return native.Blocks.whole(NUMPY.plain(operand, False))


def einsum(
    equation: Equation,
    operands: Sequence[Any],
    out: Any,
    options: Options,
    scalars: tuple[Any, Any],
    listener: Any = None,
) -> Any:
    if options.order == "F":
        raise ValueError("einsum: order is 'F', but the blocks of a new BlockSparse are row-major")
    call = SparseCall("einsum", operands, out, options, scalars)
    o = options
    choices = o.conj, call.dtype, o.optimize, o.precision, o.memory_limit
    alpha, beta = scalars
    made = native.contract(
        equation, call.inputs, call.target, alpha, beta, *choices, listener=listener
    )
    if made is not None:
        return BlockSparse._adopt(made)
    for array in out._foreign if isinstance(out, BlockSparse) else [out]:
        framework_of(array).mark_written(array)
    return out
