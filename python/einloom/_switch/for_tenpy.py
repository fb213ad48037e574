"""Serves `tenpy.linalg.np_conserved.tensordot`.

TeNPy's `Array` is a block-sparse tensor already: the slices of its legs are the sections, `_qdata`
the coordinates, and `_data` the blocks. The charges matter only to its checks and to its total.
"""

from __future__ import annotations

import time
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from tenpy.linalg import np_conserved as npc

from .. import _einloom as native
from .._arguments import spell
from .._block_sparse import TYPES
from .service import Declined, Detour, Request, Takeover

_TYPES = {np.dtype(name): name for name in TYPES}
_FIELDS = {"legs", "chinfo", "shape", "rank", "dtype", "qtotal", "_labels"}
_FIELDS |= {"_data", "_qdata", "_qdata_sorted"}
#: Kinds of call, by their labels and axes.
_REMEMBERED = 4096


class _Product(NamedTuple):
    equation: str
    #: The legs of a and of b that are contracted, and those of each that remain.
    pairs: list[tuple[int, int]]
    kept_of_a: list[int]
    kept_of_b: list[int]
    labels: list[str | None]
    tally: native.Tally


def _legs(array: Any, named: Any) -> list[int]:
    listed = named if isinstance(named, (list, tuple, range)) else [named]
    if not all(isinstance(each, (str, Integral)) for each in listed):
        raise Declined("axes that are not plain labels or numbers")
    return [int(leg) for leg in array.get_leg_indices(listed)]


def _blocks(array: Any) -> native.Blocks:
    edges = [leg.slices for leg in array.legs]
    return native.Blocks.borrow(edges, array._qdata, array._data, _TYPES[array.dtype])


class _Tensordot(Takeover):
    library = "tenpy"
    function = "tensordot"

    def __init__(self) -> None:
        super().__init__(npc.tensordot)
        self._known: dict[Any, _Product | Detour] = {}
        self._unusual = self.hand_back("an operand is not an Array of floats")
        self._refused = self.hand_back("einloom refuses its arguments")

    def serve(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            answer = self._contract(*arguments, **keywords)
        except (AttributeError, LookupError, MemoryError, TypeError, ValueError):
            answer = self._refused  # TeNPy then raises an error of its own, or does it after all.
        return answer if type(answer) is npc.Array else answer(Request(arguments, keywords))

    def _contract(self, a: Any, b: Any, axes: Any = 2) -> Any:
        """The result, or a detour."""
        start = time.perf_counter()
        if not (type(a) is type(b) is npc.Array and a.dtype in _TYPES and b.dtype in _TYPES):
            return self._unusual
        key = (*a._labels, 0, *b._labels, repr(axes))
        product = self._known.get(key) or self._learn(key, a, b, axes)
        if not isinstance(product, _Product):
            return product
        if a.chinfo is not b.chinfo and a.chinfo != b.chinfo:
            return self._refused
        for i, j in product.pairs:
            x, y = a.legs[i], b.legs[j]
            if x.qconj == y.qconj or x.charges.tobytes() != y.charges.tobytes():
                x.test_contractible(y)

        made = native.contract(product.equation, (_blocks(a), _blocks(b)), sorts_by_last=True)
        assert made is not None
        result = object.__new__(npc.Array)
        result.legs = [a.legs[i] for i in product.kept_of_a] + [
            b.legs[j] for j in product.kept_of_b
        ]
        result.chinfo = result.legs[0].chinfo
        result.shape = made.shape
        result.rank = len(result.legs)
        result.dtype = np.promote_types(a.dtype, b.dtype)
        result.qtotal = a.chinfo.make_valid(a.qtotal + b.qtotal)
        result._labels = product.labels.copy()
        result._data = made.views()
        result._qdata = made.coordinates()
        result._qdata_sorted = True
        product.tally.add(time.perf_counter() - start)
        return result

    def _learn(self, key: Any, a: Any, b: Any, axes: Any) -> _Product | Detour:
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        answer: _Product | Detour
        try:
            answer = self._product(a, b, axes)
        except Declined as reason:
            answer = self.hand_back(str(reason))
        self._known[key] = answer
        return answer

    def _product(self, a: Any, b: Any, axes: Any) -> _Product:
        if isinstance(axes, Integral) and int(axes) <= min(a.rank, b.rank):
            axes = range(a.rank - int(axes), a.rank), range(int(axes))
        if not isinstance(axes, (list, tuple)) or len(axes) != 2:
            raise Declined("axes that are not plain labels or numbers")
        pairs = list(zip(_legs(a, axes[0]), _legs(b, axes[1]), strict=True))
        of_a, of_b = list(range(a.rank)), list(range(a.rank, a.rank + b.rank))
        for i, j in pairs:
            of_b[j] = of_a[i]
        kept_of_a = [i for i in range(a.rank) if of_a[i] not in of_b]
        kept_of_b = [j for j in range(b.rank) if of_b[j] not in of_a]
        if not a.rank - len(kept_of_a) == b.rank - len(kept_of_b) == len(pairs):
            raise ValueError  # A leg is named twice.
        if not pairs or not (kept_of_a or kept_of_b):
            raise Declined("an outer product, or a number")
        equation = spell([of_a, of_b], kept_of_a + [of_b[j] for j in kept_of_b]).swapcase()
        labels = npc._drop_duplicate_labels(
            [a._labels[i] for i in kept_of_a], [b._labels[j] for j in kept_of_b]
        )
        return _Product(equation, pairs, kept_of_a, kept_of_b, labels, self.tally(equation))


def services() -> list[Takeover]:
    sample = npc.Array.from_ndarray_trivial(np.zeros(1))
    if vars(sample).keys() != _FIELDS or not hasattr(npc, "_drop_duplicate_labels"):
        raise LookupError("its Array is not the one that einloom knows")
    return [_Tensordot()]
