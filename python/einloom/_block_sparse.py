"""`BlockSparse`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _arguments, _types, _units
from . import _einloom as native
from ._frameworks import DLPACK, NUMPY, framework_of, is_followed

Sections = tuple[tuple[int, ...], ...]

TYPES = ("float32", "float64", "complex64", "complex128")

# Of a pickled tensor. Every earlier format must still be read.
_FORMAT = 1


def on_cpu(what: str, array: Any) -> np.ndarray[Any, Any]:
    """Any library's array as NumPy's, with no copy."""
    if type(array) is np.ndarray:
        return array
    _units.refuse(what, array)
    if is_followed(array):
        raise TypeError(
            f"{what} is followed by autograd, which block-sparse tensors do not support"
        )
    framework = framework_of(array)
    try:
        if framework is not NUMPY:
            device = framework.borrow(framework.plain(array, True), 0).device
            if device != "cpu":
                raise ValueError(
                    f"it is on {device}, but block-sparse tensors work only on the CPU"
                )
        return np.from_dlpack(array) if framework is DLPACK else np.asarray(array)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{what}: {error}") from None


def _edges(sections: Iterable[Iterable[int]]) -> list[np.ndarray[Any, Any]]:
    """Where each section of each mode begins, and where the last one ends."""
    edges = []
    for mode, extents in enumerate(sections if _arguments.is_list(sections) else [sections]):
        if not _arguments.is_list(extents):
            raise TypeError(f"BlockSparse: the sections of mode {mode} are {extents!r}, not a list")
        what = f"BlockSparse: the extent of a section of mode {mode}"
        sums = [0, *itertools.accumulate(_arguments.integer(x, what) for x in extents)]
        _arguments.integer(sums[-1], f"BlockSparse: the sum of the sections of mode {mode}")
        edges.append(np.array(sums, np.int64))
    return edges


def _listed(name: str, values: Any) -> list[Any]:
    if not _arguments.is_list(values):
        raise TypeError(f"BlockSparse: {name} is {values!r}, not a list with one for each block")
    return list(values)


def _table(coordinates: Any, blocks: int, rank: int) -> np.ndarray[Any, Any]:
    try:
        table = np.asarray(coordinates)
    except ValueError:
        raise ValueError("BlockSparse: the rows of coordinates differ in length") from None
    if table.size == 0 == blocks * rank and table.ndim < 2:
        return np.empty((blocks, rank), np.int64)
    if table.size and table.dtype.kind not in "iu":
        raise TypeError(f"BlockSparse: the coordinates are of type {table.dtype}, not integers")
    if table.shape != (blocks, rank):
        raise ValueError(
            f"BlockSparse: the coordinates have shape {table.shape}, but there must be a row for "
            f"each of {blocks} blocks and a column for each of {rank} modes"
        )
    return np.require(table, np.int64, ["C", "A"])


class BlockSparse:
    """A tensor of which only some blocks are stored. The others are zero.

    Each mode is cut into *sections*, and a block takes one section of each. Pass it to `einsum`,
    `plan`, `tensordot` or `transpose`. ``a + b`` and ``a - b`` have the blocks that either has.

    Args:
        sections: For each mode, the extents of its sections.
        coordinates: Integers, with a row for each block, in any order: its section of each mode.
        blocks: Arrays on the CPU, of any strides. They are not copied.
        factors: A number for each block, such as a fermion's sign. The block then stands for its
            elements times that.
        dtype: float32, float64, complex64 or complex128. By default that of the blocks, or
            float64 if there are none.

    Raises:
        ValueError: Coordinates are repeated or out of range, or a block has the wrong shape.
        TypeError: A block has the wrong type.
    """

    __module__ = "einloom"
    __slots__ = ("__weakref__", "_blocks", "_factors", "_foreign", "_native")
    # NumPy's operators then leave it alone, where they would treat it as one object.
    __array_ufunc__ = None

    def __init__(
        self,
        sections: Iterable[Iterable[int]],
        coordinates: Any,
        blocks: Iterable[Any],
        *,
        factors: Iterable[complex] | None = None,
        dtype: Any = None,
    ) -> None:
        edges = _edges(sections)
        given = _listed("blocks", blocks)
        arrays = tuple(
            [
                block if type(block) is np.ndarray else on_cpu(f"BlockSparse: block {i}", block)
                for i, block in enumerate(given)
            ]
        )
        weights = None if factors is None else np.array(_listed("factors", factors))
        if weights is not None:
            if weights.dtype.kind not in "iufc":
                raise TypeError(
                    f"BlockSparse: the factors are of type {weights.dtype}, not numbers"
                )
            if weights.shape != (len(arrays),):
                raise ValueError(
                    f"BlockSparse: the factors have shape {weights.shape}, for {len(arrays)} blocks"
                )
            weights.flags.writeable = False
        self._native = native.Blocks.borrow(
            edges,
            _table(coordinates, len(arrays), len(edges)),
            arrays,
            None if dtype is None else _types.name_of(dtype, "BlockSparse: dtype: "),
            [] if weights is None else weights.astype(complex).tolist(),
        )
        self._native.require_distinct()
        self._blocks: tuple[Any, ...] | None = arrays
        self._factors = weights
        #: Other libraries' arrays, which have to hear when they are written.
        self._foreign = [block for block in given if type(block) is not np.ndarray]

    @classmethod
    def _adopt(cls, made: native.Blocks) -> BlockSparse:
        """A result. Its blocks become arrays only if they are asked for."""
        self = cls.__new__(cls)
        self._native, self._blocks, self._factors, self._foreign = made, None, None, []
        return self

    @classmethod
    def from_dense(cls, array: Any, sections: Iterable[Iterable[int]]) -> BlockSparse:
        """Copies the blocks of `array` that are not all zero."""
        dense = NUMPY.plain(on_cpu("BlockSparse: the dense array", array), False)
        return cls._adopt(native.Blocks.from_dense(dense, _edges(sections)))

    def to_dense(self) -> np.ndarray[Any, Any]:
        """A new NumPy array of all the elements, with any factors applied."""
        dense = np.zeros(self.shape, self.dtype)
        self._native.write_to(dense)
        return dense

    @property
    def sections(self) -> Sections:
        """For each mode, the extents of its sections."""
        return tuple(map(tuple, self._native.sections))

    @property
    def coordinates(self) -> np.ndarray[Any, Any]:
        """A row for each block, with its section of each mode. It is read-only."""
        table: np.ndarray[Any, Any] = self._native.coordinates()
        table.flags.writeable = False
        return table

    @property
    def blocks(self) -> tuple[np.ndarray[Any, Any], ...]:
        """The stored arrays, without their factors. Writing to one changes the tensor."""
        if self._blocks is None:
            self._blocks = tuple(self._native.views())
        return self._blocks

    @property
    def factors(self) -> np.ndarray[Any, Any] | None:
        """The factor of each block, or None if none were given."""
        return self._factors

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the dense tensor."""
        return self._native.shape

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return np.dtype(self._native.dtype)

    def _transposed(self, axes: Sequence[int]) -> BlockSparse:
        sections = self.sections
        view = BlockSparse(
            [sections[axis] for axis in axes],
            self.coordinates[:, axes],
            [block.transpose(axes) for block in self.blocks],
            factors=self._factors,
            dtype=self.dtype,
        )
        view._foreign = self._foreign
        return view

    def __add__(self, other: BlockSparse) -> BlockSparse:
        if not isinstance(other, BlockSparse):
            return NotImplemented
        return self._adopt(self._native.add(other._native, 1))

    def __sub__(self, other: BlockSparse) -> BlockSparse:
        if not isinstance(other, BlockSparse):
            return NotImplemented
        return self._adopt(self._native.add(other._native, -1))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray[Any, Any]:
        if self.shape:
            raise TypeError(
                f"a BlockSparse of shape {self.shape} becomes an array only through to_dense()"
            )
        return np.asarray(self.to_dense(), dtype)

    def __bool__(self) -> bool:
        return bool(self.__array__()) if not self.shape else True

    def __float__(self) -> float:
        return float(self.__array__().item())

    def __complex__(self) -> complex:
        return complex(self.__array__().item())

    def __repr__(self) -> str:
        return f"<einloom.BlockSparse: {self.shape}, {self.dtype}, {self._native.count} blocks>"

    def __getstate__(self) -> dict[str, Any]:
        parts = ("sections", "coordinates", "blocks", "factors", "dtype")
        return {"format": _FORMAT, **{name: getattr(self, name) for name in parts}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = dict(state)
        if (version := parts.pop("format", None)) != _FORMAT:
            raise ValueError(
                f"BlockSparse: this pickle has format {version!r}, "
                f"but einloom {native.version} reads format {_FORMAT}"
            )
        BlockSparse.__init__(self, **parts)
