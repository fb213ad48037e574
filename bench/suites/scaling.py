"""The ends of the range: tiny calls, planning, more threads and more work."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.case import Case, random_array
from bench.checking import spot_check
from bench.contenders import einsum_race, library
from bench.model import OURS, Call, Contender, Job, Race, Settings, Suite

_PRODUCT = "ij,jk->ik"

# One case for each engine, already out of cache. The label `i` is the one that grows.
_GROWING = {
    "packed": ("ik,kj->ij", {"i": 8000, "j": 512, "k": 512}),
    "packed_long_k": ("ji,ik->jk", {"i": 200_000, "j": 48, "k": 48}),
    "direct": ("iab,ibc->iac", {"i": 600_000, "a": 4, "b": 4, "c": 4}),
    "reduce": ("ij->j", {"i": 25_000, "j": 1000}),
    "map": ("iab->bia", {"i": 1200, "a": 100, "b": 120}),
}

# An equation and its least extent. The labels `i`, `j` and `k` change from one plan to the next.
_PLANNED = {
    "small_contraction": ("aibj,jcik->acbk", 4),
    "large_contraction": ("aibj,jcik->acbk", 48),
    "permutation": ("aijk->kjai", 48),
    "reduction": ("aijk->ik", 48),
    "chain_of_five": ("ai,ij,jk,kb,bc->ac", 48),
}
_NEW_EXTENTS = 32


def _tiny(equation: str, settings: Settings) -> Race:
    terms = equation.split("->")[0].split(",")
    operands = [random_array((4,) * len(term), "float64", i) for i, term in enumerate(terms)]
    contenders = [Contender("numpy plain", partial(np.einsum, equation, *operands))]
    if settings.ours:
        einsum = library(OURS, settings.threads).einsum
        contenders.append(Contender(OURS, partial(einsum, equation, *operands)))
    return Race(contenders, spot_check(equation, operands))


def _tiny_calls(settings: Settings) -> list[Job]:
    equations = (_PRODUCT, "i,i->", "ij->i", "ij->ji", "ij,jk,kl->il")
    jobs = [Job(equation, partial(_tiny, equation, settings)) for equation in equations]
    if settings.ours:
        jobs += [
            Job("tensors", partial(_tiny_tensors, False, settings)),
            Job("recorded_tensors", partial(_tiny_tensors, True, settings)),
            Job("elementwise", partial(_tiny_operation, "elementwise", settings)),
            Job("reduce", partial(_tiny_operation, "reduce", settings)),
        ]
    return jobs


def _tiny_operation(name: str, settings: Settings) -> Race:
    einloom, a = library(OURS, settings.threads), random_array((4, 4), "float64")
    calls: dict[str, tuple[Call, Call]] = {
        "elementwise": (partial(einloom.elementwise, "ij,ji->ij", a, a), lambda: a + a.T),
        "reduce": (partial(einloom.reduce, "ij->i", a, op="max"), partial(a.max, 1)),
    }
    ours, theirs = calls[name]
    einsum = Contender("einsum", partial(einloom.einsum, _PRODUCT, a, a))
    return Race([Contender("numpy", theirs), Contender(OURS, ours)], yardsticks=[einsum])


def _tiny_tensors(is_recorded: bool, settings: Settings) -> Race:
    a = library("torch", settings.threads).rand(3, 3, requires_grad=is_recorded)

    def contender(name: str) -> Contender:
        einsum = library(name, settings.threads).einsum
        return Contender(name, lambda: einsum(_PRODUCT, a, a))

    return Race([contender("torch"), contender(OURS)], dtype="float32")


def _two_threads(case: Case, settings: Settings, **options: Any) -> Race:
    einloom = library(OURS, settings.threads)
    operands = case.bases()
    out = np.ones(case.output_shape, case.dtype)

    def on(threads: int) -> Any:
        einloom.set_num_threads(threads)
        einloom.einsum(case.equation, *operands, out=out, **options)
        einloom.set_num_threads(settings.threads)
        return out

    check = spot_check(case.equation, operands)
    return Race([Contender(OURS, partial(on, 2))], check, [Contender("one thread", partial(on, 1))])


def _threads(settings: Settings) -> list[Job]:
    cases = [
        Case.dense("product_f32", _PRODUCT, [(2048, 2048)] * 2, "float32"),
        Case.dense("permuted_f64", "fbea,cedf->dcba", [(40,) * 4] * 2, "float64"),
        Case.dense("batched_f32", "bij,bjk->bik", [(200, 256, 256)] * 2, "float32"),
        Case.dense("long_k_f32", "ik,jk->ij", [(192, 100_000)] * 2, "float32"),
    ]
    jobs = [Job(case.name, partial(_two_threads, case, settings)) for case in cases]
    ring = Case.dense("small_slices", "nab,nbc,ncd,nda->", [(20_000, 12, 12)] * 4, "float64")
    jobs.append(Job(ring.name, partial(_two_threads, ring, settings, memory_limit=64 << 10)))
    return jobs if settings.ours and settings.threads > 1 else []


def _ten_times(name: str, settings: Settings) -> Race:
    equation, extents = _GROWING[name]
    alone = dataclasses.replace(settings, peers=False)

    def race(factor: int) -> Race:
        grown = {**extents, "i": extents["i"] * factor}
        shapes = [tuple(grown[x] for x in term) for term in equation.split("->")[0].split(",")]
        return einsum_race(Case.dense(name, equation, shapes, "float32"), alone, prepared=True)

    (tenth,) = race(1).contenders
    tenths = Contender("ten tenths", lambda: [tenth.run() for _ in range(10)])
    return dataclasses.replace(race(10), yardsticks=[tenths])


def _new_extents(least: int) -> Iterator[tuple[int, ...]]:
    """Three extents at a time, in more combinations than a cache of plans holds."""
    combinations = list(itertools.product(range(least, least + _NEW_EXTENTS), repeat=3))
    random.Random(0).shuffle(combinations)
    return itertools.cycle(combinations)


def _planning(equation: str, least: int, settings: Settings) -> Race:
    plan, extents = library(OURS, settings.threads).plan, _new_extents(least)
    terms = equation.split("->")[0].split(",")

    def run() -> Any:
        extent = dict(zip("ijk", next(extents), strict=True))
        shapes = (tuple(extent.get(x, least) for x in term) for term in terms)
        return plan(equation, *shapes, dtype="float32").peak_bytes  # This needs every step's plan.

    return Race([Contender(OURS, run)])


def _first_call(settings: Settings) -> Race:
    einsum, extents = library(OURS, settings.threads).einsum, _new_extents(2)
    a = random_array((2 + _NEW_EXTENTS,) * 2, "float64")

    def run() -> Any:
        i, j, k = next(extents)
        return einsum(_PRODUCT, a[:i, :j], a[:j, :k])

    return Race([Contender(OURS, run)])


def _new_shapes(settings: Settings) -> list[Job]:
    jobs = [Job(name, partial(_planning, *case, settings)) for name, case in _PLANNED.items()]
    return [*jobs, Job("first_call", partial(_first_call, settings))] if settings.ours else []


SUITES = [
    Suite("tiny", "repeated calls on 4x4 arrays and 3x3 tensors", _tiny_calls, f"1 for {_PRODUCT}"),
    Suite("planning", "plans and calls for shapes that no cache has seen", _new_shapes),
    Suite("threads", "two threads over one, compute-bound", _threads, "1.8"),
    Suite(
        "growth",
        "large work against ten runs of a tenth of it, on each engine",
        lambda s: [Job(name, partial(_ten_times, name, s)) for name in _GROWING if s.ours],
        "0.83",
    ),
]
