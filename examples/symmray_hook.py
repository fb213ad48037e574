"""symmray's `tensordot`, with its products of blocks run by einloom.

symmray settles charges and fermionic signs, and then calls one function for the products. `hook`
puts `contract` in its place.

Run it as `python examples/symmray_hook.py`. It needs `pip install symmray`.
"""

from __future__ import annotations

from typing import Any

import symmray
from symmray.sparse import sparse_array_common

import einloom

Axes = tuple[int, ...]


def to_einloom(x: Any, sections: list[dict[Any, int]]) -> einloom.BlockSparse:
    """For each axis, `sections` gives the extent of each charge."""
    numbers = [{charge: i for i, charge in enumerate(axis)} for axis in sections]
    coordinates = [[axis[q] for axis, q in zip(numbers, at, strict=True)] for at in x.blocks]
    return einloom.BlockSparse([axis.values() for axis in sections], coordinates, x.blocks.values())


def contract(a: Any, b: Any, kept_a: Axes, axes_a: Axes, axes_b: Axes, kept_b: Axes) -> Any:
    of_a, of_b = ([index.chargemap for index in x.indices] for x in (a, b))
    for i, j in zip(axes_a, axes_b, strict=True):  # Either may have dropped some charges.
        of_a[i] = of_b[j] = of_a[i] | of_b[j]
    c = einloom.tensordot(to_einloom(a, of_a), to_einloom(b, of_b), (axes_a, axes_b))

    indices = [a.indices[i] for i in kept_a] + [b.indices[j] for j in kept_b]
    charges = [list(index.chargemap) for index in indices]
    sectors = [tuple(map(list.__getitem__, charges, at)) for at in c.coordinates.tolist()]
    for axis, index in enumerate(indices):  # As symmray does.
        if unused := set(charges[axis]) - {sector[axis] for sector in sectors}:
            indices[axis] = index.drop_charges(unused)
    return a.new_with(
        indices=tuple(indices),
        charge=a.symmetry.combine(a.charge, b.charge),
        blocks=dict(zip(sectors, c.blocks, strict=True)),
        label=sparse_array_common.maybe_keep_label(a.label, b.label),
    )


def hook(function: Any = contract) -> Any:
    """For arrays whose blocks are NumPy's. It returns the function that was there."""
    before = sparse_array_common._tensordot_via_fused
    sparse_array_common._tensordot_via_fused = function
    return before


def main() -> None:
    for fermionic in False, True:
        a = symmray.utils.get_rand("U1", (12, 10, 14, 9), fermionic=fermionic, seed=1)
        theirs = symmray.tensordot(a, a.conj(), ((3, 1), (3, 1)))
        own = hook()
        ours = symmray.tensordot(a, a.conj(), ((3, 1), (3, 1)))
        hook(own)
        ours.check()
        if not ours.allclose(theirs):
            raise SystemExit("the product is wrong")
        print(f"{type(ours).__name__}: {ours.num_blocks} blocks agree")


if __name__ == "__main__":
    main()
