"""Block-sparse tensors against TeNPy and symmray, and symmetric ones against dense einsums."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.case import random_array
from bench.checking import compare, spot_check
from bench.contenders import library
from bench.model import OURS, Call, Contender, Figure, Job, Race, Row, Settings, Suite
from bench.resident import in_new_process, peak_growth
from bench.timing import once, sample, settle

if TYPE_CHECKING:
    from bench.charged import Network

_BONDS = (48, 96, 200, 400, 800, 1200)
_PAIRS = [(1, 0, 2, 3), (0, 1, 3, 2)]


def _by_place(coordinates: Any, blocks: Any) -> Any:
    """All the elements, in an order that does not depend on that of the blocks."""
    return np.concatenate([blocks[i].ravel() for i in np.lexsort(coordinates.T)])


def _cold(einloom: Any, run: Call) -> float:
    """With no plan, and no memory in the pool."""
    einloom.empty_cache()
    settle()
    return once(run)[0]


def _network(name: str, make: Callable[[], Network], settings: Settings) -> list[Row]:
    import symmray
    from tenpy.linalg.np_conserved import tensordot
    from threadpoolctl import threadpool_limits

    from bench import charged

    einloom, network = library(OURS, settings.threads), make()
    ours = partial(
        einloom.einsum,
        network.equation,
        *(charged.for_einloom(einloom, x) for x in network.tensors),
    )
    tenpy = partial(network.by_pairs, tensordot, network.tensors)
    sparse = [charged.for_symmray(x) for x in network.tensors]
    peers = {
        "TeNPy": tenpy,
        "symmray": partial(network.by_pairs, symmray.tensordot, sparse),
    }
    packed = partial(network.by_pairs, symmray.tensordot, [x.to_packed() for x in sparse])
    # Its threads limit every library to one for good. That has to end with its turn.
    packed_turn = partial(threadpool_limits, {"blas": 1, OURS: 1})

    theirs, made = tenpy(), ours()
    wanted = _by_place(theirs._qdata, theirs._data)
    compare(_by_place(made.coordinates, made.blocks), wanted, "float64")
    with einloom.accelerate("tenpy"):
        theirs = tenpy()
    compare(_by_place(theirs._qdata, theirs._data), wanted, "float64")
    compare(peers["symmray"]().norm(), np.linalg.norm(wanted), "float64")
    with packed_turn():
        compare(packed().norm(), np.linalg.norm(wanted), "float64")
    del theirs, made, wanted

    best: dict[str, float] = {}

    def keep(who: str, seconds: float) -> None:
        best[who] = min(best.get(who, math.inf), seconds)

    for _ in range(settings.rounds):
        for peer, run in peers.items():
            keep(peer, sample(run, best.get(peer, 1)))
        with packed_turn():
            keep("symmray packed", sample(packed, best.get("symmray packed", 1)))
        keep("first call", _cold(einloom, ours))
        keep(OURS, sample(ours, best["first call"]))
        with einloom.accelerate("tenpy"):
            keep("the switch's first call", _cold(einloom, tenpy))
            keep("the switch", sample(tenpy, best["the switch's first call"]))
    seconds = {who: best.pop(who) for who in (OURS, "TeNPy")}
    return [Row(name, seconds, best, flops=einloom.plan(*ours.args).flops)]


def _networks(settings: Settings) -> list[Job]:
    def corner(file: Any) -> Network:
        from bench.charged import enlarged_corner

        return enlarged_corner(file)

    def two_sites(bond: int) -> Network:
        from bench.charged import two_site_product

        return two_site_product(bond)

    files = sorted(settings.blocks.glob("*.json")) if settings.blocks else []
    cases = {f"{x.stem.split('_')[0]}_{x.stem.split('_')[-2]}": partial(corner, x) for x in files}
    cases |= {f"dmrg_{bond}": partial(two_sites, bond) for bond in _BONDS}
    if not (settings.ours and settings.peers):
        return []
    return [Job(name, partial(_network, name, make, settings)) for name, make in cases.items()]


def _matrix(einloom: Any, count: int, side: int, places: Any, dtype: str, seed: int) -> Any:
    blocks = [random_array((side, side), dtype, seed + i) for i in range(len(places))]
    return einloom.BlockSparse([[side] * count] * 2, places, blocks)


def _large_blocks(
    side: int, dtype: str, equation: str, is_banded: bool, settings: Settings
) -> Race:
    """The yardstick is a dense product of as many flops."""
    einloom = library(OURS, settings.threads)
    count = max(4, 3072 // side)
    every, rng = list(itertools.product(range(count), repeat=2)), np.random.default_rng(0)

    def places() -> list[tuple[int, ...]]:
        if is_banded:
            return [(i, j) for i, j in every if abs(i - j) <= 1]
        return [place for place in every if rng.random() < 0.3]

    operands = [_matrix(einloom, count, side, places(), dtype, seed) for seed in (0, 1 << 20)]
    flops = einloom.plan(equation, *operands).flops
    n = round((flops / 2) ** (1 / 3))
    dense = [random_array((n, n), dtype, seed) for seed in range(2)]
    check = spot_check(equation, [x.to_dense() for x in operands])
    return Race(
        [Contender(OURS, partial(einloom.einsum, equation, *operands))],
        lambda result: check(result.to_dense()),
        [Contender("dense", partial(einloom.einsum, equation, *dense))],
        flops=flops * (4 if "complex" in dtype else 1),
        dtype=dtype,
    )


_LARGE_BLOCKS = [
    *[(side, "float64", "ik,kj->ij", x) for side in (128, 200, 333, 1000) for x in (False, True)],
    *[(128, dtype, "ik,kj->ij", False) for dtype in ("float32", "complex64", "complex128")],
    (128, "float64", "ik,jk->ij", False),
    (256, "float64", "ki,jk->ij", False),
]


def _tridiagonal(einloom: Any, count: int, side: int) -> Any:
    """Times itself, it has nine pairs and five blocks for each row. No two rows can be joined."""
    rows = np.arange(count).repeat(3)
    places = np.stack([rows, (rows + np.tile([0, 1, 2], count)) % count], axis=1)
    blocks = random_array((len(places), side, side), "float64")
    return einloom.BlockSparse([[side] * count] * 2, places, blocks)


def _bytes_for_each_pair(count: int, side: int, settings: Settings) -> float:
    einloom = library(OURS, settings.threads)
    t = _tridiagonal(einloom, count, side)
    peak = peak_growth(partial(einloom.einsum, "ik,kj->ij", t, t))
    return (peak - 5 * count * side * side * 8) / (9 * count)


def _growth(side: int, settings: Settings) -> list[Figure]:
    einloom = library(OURS, settings.threads)

    def measure(count: int) -> tuple[float, float]:
        t = _tridiagonal(einloom, count, side)
        run = partial(einloom.einsum, "ik,kj->ij", t, t)
        first = min(_cold(einloom, run) for _ in range(settings.rounds))
        return first, min(sample(run, first) for _ in range(settings.rounds))

    few, many = measure(10_000), measure(100_000)
    memory = in_new_process(_bytes_for_each_pair, 100_000, side, settings)
    name = f"Blocks of {side}x{side}"
    return [
        Figure(f"{name}: a first call", many[0] / few[0], "times as long", "10"),
        Figure(f"{name}: a repeated call", many[1] / few[1], "times as long", "10"),
        Figure(f"{name}: peak memory beyond the result", memory, "bytes for each pair"),
    ]


def _symmetrised(shape: tuple[int, ...], even: Any, odd: Any, seed: int) -> Any:
    """For generators whose group is the product of theirs, in this order."""
    array = random_array(shape, "float64", seed)
    for sign, listed in (-1, odd), (1, even):
        for axes in listed:
            array = np.ascontiguousarray(array + sign * array.transpose(axes))
    return array


def _symmetric(equation: str, o: int, v: int, declared: Any, settings: Settings) -> Race:
    einloom = library(OURS, settings.threads)
    shapes = [tuple(o if x in "ijkl" else v for x in t) for t in equation.split("->")[0].split(",")]
    arrays = [_symmetrised(shapes[i], even, odd, i) for i, (even, odd) in enumerate(declared)]
    operands = [einloom.Symmetric(x, *each) for x, each in zip(arrays, declared, strict=True)]
    return Race(
        [
            Contender(OURS, partial(einloom.einsum, equation, *operands)),
            Contender("numpy", partial(np.einsum, equation, *arrays, optimize=True)),
        ],
        yardsticks=[Contender("dense", partial(einloom.einsum, equation, *arrays))],
        plan=partial(einloom.plan, equation, *operands),
        details={"equation": equation},
    )


# The even permutations, and the odd ones.
_ANTISYMMETRIC, _JOINT = ((), _PAIRS), ([(1, 0, 3, 2)], ())
_EIGHTFOLD = [*_PAIRS, (2, 3, 0, 1)], ()
_SYMMETRIC = {
    "ladder_20_80": ("abcd,ijcd->ijab", 20, 80, [_ANTISYMMETRIC] * 2),
    "ladder_20_120": ("abcd,ijcd->ijab", 20, 120, [_ANTISYMMETRIC] * 2),
    "holes_30_80": ("klij,klab->ijab", 30, 80, [_ANTISYMMETRIC] * 2),
    "quadratic_20_80": ("ijcd,klcd,klab->ijab", 20, 80, [_ANTISYMMETRIC] * 3),
    "joint_20_80": ("abcd,ijcd->ijab", 20, 80, [_JOINT] * 2),
    "eightfold_80": ("abcd,de->abce", 0, 80, [_EIGHTFOLD, ([], [])]),
    "coulomb_100": ("abcd,cd->ab", 0, 100, [_EIGHTFOLD, ([(1, 0)], [])]),
}

SUITES = [
    Suite(
        "blocks",
        "block-sparse networks against TeNPy's tensordot",
        _networks,
        "mean 5, worst 1.3",
        races=False,
    ),
    Suite(
        "large_blocks",
        "the rate on large blocks, against our dense rate",
        lambda s: [
            Job(
                f"{side}_{dtype}_{equation[:5]}_{'band' if is_banded else 'random'}",
                partial(_large_blocks, side, dtype, equation, is_banded, s),
            )
            for side, dtype, equation, is_banded in _LARGE_BLOCKS
            if s.ours
        ],
        "0.85",
    ),
    Suite(
        "more_blocks",
        "the time of ten times the blocks, and their memory",
        lambda s: [Job(f"side_{side}", partial(_growth, side, s)) for side in (1, 8) if s.ours],
        races=False,
    ),
    Suite(
        "symmetric",
        "symmetric tensors against NumPy's dense einsum",
        lambda s: [Job(name, partial(_symmetric, *case, s)) for name, case in _SYMMETRIC.items()],
        "4.5 for the ladders",
    ),
]
