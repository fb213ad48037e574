"""Tiny arrays that are laid out as large ones are, and the way back from their result.

A library's rules for types, layouts and errors are many, and change between its versions. We do not
copy them. We rehearse each new kind of call on miniatures, and see what the library does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import _einloom as native


class Layout(NamedTuple):
    """Strides are in elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def reach(self) -> int:
        """The elements of memory that it needs."""
        return 1 + sum(max(n - 1, 0) * s for n, s in zip(self.shape, self.strides, strict=True))


def scale(extents: Sequence[int], keeps_order: bool) -> dict[int, int]:
    """The miniature of each extent. 0 and 1 stay, since they have meanings of their own."""
    others = sorted(set(extents) - {0, 1})
    return {0: 0, 1: 1} | {n: 2 + i if keeps_order else 2 for i, n in enumerate(others)}


def shrink(spec: native.Spec, small: dict[int, int]) -> Layout:
    """Strides keep their order, ties and zeros, and whether they leave gaps."""
    shape, strides = spec.shape, spec.strides
    shrunk = {0: 0}
    reach = small_reach = 1
    for extent, stride in sorted(zip(shape, strides, strict=True), key=lambda x: (abs(x[1]), x[0])):
        step = shrunk.setdefault(abs(stride), small_reach + (stride != reach))
        if stride != 0:
            reach, small_reach = abs(stride) * extent, step * max(small[extent], 1)
    return Layout(
        spec.dtype, tuple(small[n] for n in shape), tuple(shrunk[abs(s)] for s in strides)
    )


def is_faithful(model: Layout, spec: native.Spec, labels: Sequence[int]) -> bool:
    """A diagonal's stride is a sum, which may not have kept its place among the others."""

    def ranks(strides: Sequence[int]) -> list[int]:
        sums = dict.fromkeys(labels, 0)
        for label, extent, stride in zip(labels, spec.shape, strides, strict=True):
            sums[label] += stride * (extent > 1)
        rising = sorted({0, *map(abs, sums.values())})
        return [rising.index(abs(stride)) for stride in sums.values()]

    return len(set(labels)) == len(labels) or ranks(model.strides) == ranks(spec.strides)


def enlarge(model: Layout, shape: tuple[int, ...]) -> native.Spec:
    """A dense array of this shape, with its axes in the order of the model's."""
    axes = [(n, stride) for n, stride in zip(shape, model.strides, strict=True) if n > 1]
    strides = [math.prod(n for n, inner in axes if inner < stride) for stride in model.strides]
    return native.Spec(model.dtype, shape, "cpu", strides)
