"""Recognises the contractions that a library passes to BLAS as they are, with nothing to copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .. import _einloom as native

_TYPES = ("float32", "float64", "complex64", "complex128")


class Product(NamedTuple):
    """A batch of products of m x k and k x n matrices."""

    m: int
    n: int
    k: int

    @property
    def shortest(self) -> int:
        return min(self.m, self.n, self.k)


def _axes(labels: Sequence[int], spec: native.Spec) -> dict[int, tuple[int, int]]:
    axes = zip(labels, spec.shape, spec.strides, strict=True)
    return {label: (extent, stride) for label, extent, stride in axes if extent > 1}


def _merged_stride(axes: Sequence[tuple[int, int]]) -> int | None:
    """Of (extent, stride) pairs taken as one axis, if they can be."""
    if any(outer != extent * inner for (_, outer), (extent, inner) in pairwise(axes)):
        return None
    return axes[-1][1] if axes else 0


def plain_product(network: native.Network, inputs: Sequence[native.Spec]) -> Product | None:
    if len(inputs) != 2 or inputs[0].dtype != inputs[1].dtype or inputs[0].dtype not in _TYPES:
        return None
    a, b = map(_axes, network.inputs, inputs)
    kept = set(network.output)
    if any(len(set(term)) < len(term) for term in network.inputs) or (a.keys() ^ b.keys()) - kept:
        return None
    batch = [x for x in a if x in b and x in kept]
    summed = [x for x in a if x not in kept]
    extents = []
    for own, other in (a, b), (b, a):
        groups = [[own[x] for x in group] for group in (batch, summed)]
        groups.append([axis for x, axis in own.items() if x not in other])
        strides = list(map(_merged_stride, groups))
        if None in strides or 1 not in strides[1:]:
            return None
        extents.append(math.prod(n for n, _ in groups[2]))
    return Product(extents[0], extents[1], math.prod(a[x][0] for x in summed))
