"""The plan of a block-sparse einsum."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _einloom as native
from . import _sparse_einsum
from ._arguments import Equation, Options
from ._block_sparse import BlockSparse
from ._plan import Plan
from ._progress import Listener, listening
from ._recipe import check_shapes

# Of its pickled form, which is apart from a dense plan's. Every earlier one must still be read.
# Pickles also name this module and its class.
_FORMAT = 1


class _Facts(NamedTuple):
    equation: Equation
    shapes: tuple[tuple[int, ...], ...]
    dtype: str
    path: tuple[tuple[int, ...], ...]
    precision: str
    memory_limit: int | None
    conj: tuple[bool, ...] | None
    #: These three are for the blocks that were planned for.
    flops: float
    peak_bytes: int
    description: str


class SparsePlan(Plan):
    """Its path is fixed. The pairs of blocks are remembered by structure, as `einsum`'s are."""

    def __init__(
        self,
        equation: Equation,
        operands: Sequence[Any],
        options: Options,
        search_seconds: float | None,
        progress: bool | Listener,
    ) -> None:
        call = _sparse_einsum.SparseCall("plan", operands, None, options)
        o = options
        choices = o.conj, call.dtype, o.optimize, o.precision, o.memory_limit, search_seconds
        with listening(progress, "searching") as listener:
            made = native.plan_sparse(equation, call.inputs, *choices, listener)
        self._facts = _Facts(
            equation,
            tuple([each.shape for each in call.inputs]),
            call.dtype,
            tuple(map(tuple, made.path)),
            o.precision,
            o.memory_limit,
            o.conj,
            made.flops,
            made.peak_bytes,
            str(made),
        )

    @property
    def path(self) -> list[tuple[int, ...]]:
        return list(self._facts.path)

    @property
    def flops(self) -> float:
        return self._facts.flops

    @property
    def peak_bytes(self) -> int:
        return self._facts.peak_bytes

    @property
    def num_slices(self) -> int:
        return 1

    def __call__(
        self,
        *operands: Any,
        out: Any = None,
        slices: int | slice | Iterable[int] | None = None,
        executor: Any = None,
        comm: Any = None,
        progress: bool | Listener = False,
    ) -> Any:
        f = self._facts
        if slices is not None or executor is not None or comm is not None:
            raise ValueError("plan: a block-sparse plan has no slices to choose or to share")
        if len(operands) != len(f.shapes):
            raise ValueError(f"plan: it takes {len(f.shapes)} operands, not {len(operands)}")
        if not any(isinstance(operand, BlockSparse) for operand in operands):
            raise TypeError("plan: it is for block-sparse operands, but none is a BlockSparse")
        check_shapes(map(np.shape, operands), f.shapes)
        options = Options(f.dtype, None, "safe", f.path, f.precision, f.memory_limit, f.conj)
        with listening(progress, "contracting") as listener:
            return _sparse_einsum.einsum(f.equation, operands, out, options, (1, 0), listener)

    def __str__(self) -> str:
        return self._facts.description

    def __repr__(self) -> str:
        f = self._facts
        return f"<einloom.Plan: {len(f.shapes)} operands in blocks, {f.dtype}, {f.flops:.3g} flops>"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _FORMAT, **self._facts._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.get("format")) != _FORMAT:
            raise ValueError(
                f"plan: this block-sparse pickle has format {version!r}, "
                f"but einloom {native.version} reads format {_FORMAT}"
            )
        try:
            self._facts = _Facts(*(state[field] for field in _Facts._fields))
        except KeyError as error:
            raise ValueError(f"plan: this pickle is damaged: it lacks {error}") from None
