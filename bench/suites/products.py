"""Plain matrix products, against each library's own call to its BLAS."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from bench.case import Case, random_array, read_table
from bench.checking import spot_check
from bench.contenders import as_torch, einsum_race, jitted, library
from bench.model import OURS, Contender, Job, Race, Settings, Suite
from bench.timing import best_of

_PRODUCT = "ik,kj->ij"

_GRAMS = [
    Case.dense("rows_f64", "ik,jk->ij", [(3000, 3000)] * 2, "float64"),
    Case.dense("columns_f32", "ki,kj->ij", [(4000, 3000)] * 2, "float32"),
    Case.dense("tall_f64", "ki,kj->ij", [(100_000, 300)] * 2, "float64"),
    Case.dense("wide_f32", "ik,jk->ij", [(500, 50_000)] * 2, "float32"),
    Case.dense("low_rank_f64", "ik,jk->ij", [(5000, 100)] * 2, "float64"),
    Case.dense("rows_c128", "ik,jk->ij", [(1200, 1500)] * 2, "complex128"),
]


def _squares(*sizes: tuple[int, str]) -> list[Case]:
    return [Case.dense(f"{n}_{dtype}", _PRODUCT, [(n, n)] * 2, dtype) for n, dtype in sizes]


def _matrices(case: Case, operands: list[Any]) -> tuple[Any, Any]:
    """Views of the operands, whose matrix product is the case's einsum."""
    a, b = operands
    return (a if case.terms[0] == "ik" else a.T), (b if case.terms[1] == "kj" else b.T)


def _blas(case: Case, operands: list[Any], settings: Settings) -> list[Contender]:
    if not settings.peers:
        return []
    a, b = _matrices(case, operands)
    out = np.ones(case.output_shape, case.dtype)
    x, y, z = (as_torch(array, settings) for array in (a, b, out))
    return [
        Contender("numpy matmul", partial(np.matmul, a, b, out=out)),
        Contender("torch mm", partial(library("torch", settings.threads).mm, x, y, out=z)),
    ]


def _race(
    case: Case, operands: list[Any], peers: list[Contender], settings: Settings, **options: Any
) -> Race:
    if settings.ours:
        einsum = library(OURS, settings.threads).einsum
        out = np.ones(case.output_shape, case.dtype)
        ours = partial(einsum, case.equation, *operands, out=out, **options)
        peers = [Contender(OURS, ours), *peers]
    check = spot_check(case.equation, operands)
    return Race(peers, check, flops=case.flops, bytes=case.bytes, dtype=case.dtype)


def _plain(case: Case, settings: Settings) -> Race:
    race = einsum_race(case, settings, prepared=True)
    contenders = [*race.contenders, *_blas(case, case.bases(), settings)]
    return dataclasses.replace(race, contenders=contenders)


def _gram(case: Case, settings: Settings) -> Race:
    """NumPy sees that both are one array, and calls `syrk`."""
    operands = [random_array(case.shapes[0], case.dtype)] * 2
    return _race(case, operands, _blas(case, operands, settings), settings)


def _normwise(case: Case, settings: Settings) -> Race:
    operands = case.bases()
    return _race(case, operands, _blas(case, operands, settings), settings, precision="normwise")


def _bf16(case: Case, settings: Settings) -> Race:
    library("ml_dtypes", settings.threads)  # Gives NumPy the name.
    operands, peers = case.bases(), []
    if settings.peers:
        x, y, z = (as_torch(array, settings) for array in (*operands, operands[0].copy()))
        mm = library("torch", settings.threads).mm

        # Where the CPU has no bf16 arithmetic, PyTorch's product takes minutes.
        def slower_than(_: float) -> bool:
            rows = 8
            return best_of(partial(mm, x[:rows], y), 1) * case.shapes[0][0] / rows > 10

        peers.append(Contender("torch mm", partial(mm, x, y, out=z), slower_than))
        peers.append(Contender("jax", jitted(lambda a, b: a @ b, operands, settings)))
    return _race(case, operands, peers, settings)


def _jobs(
    race: Callable[[Case, Settings], Race], cases: Callable[[], Iterable[Case]]
) -> Callable[[Settings], list[Job]]:
    return lambda settings: [Job(case.name, partial(race, case, settings)) for case in cases()]


_NORMWISE = _squares(
    (1024, "complex128"), (2048, "complex128"), (1024, "complex64"), (2500, "complex64")
) + _squares((4096, "float64"))

SUITES = [
    Suite(
        "gemm",
        "plain products against BLAS",
        _jobs(_plain, partial(read_table, "gemm")),
        "total 1, worst 0.95; with AMX, 1.5 for s3000",
    ),
    Suite(
        "bf16",
        "products of bf16",
        _jobs(_bf16, lambda: _squares((1000, "bfloat16"), (3072, "bfloat16"))),
        "1",
    ),
    Suite("gram", "a matrix by its own transpose", _jobs(_gram, lambda: _GRAMS), "1"),
    Suite(
        "normwise",
        "3M and Strassen against BLAS",
        _jobs(_normwise, lambda: _NORMWISE),
        "1.2 for complex types, and 1.1 for f64",
    ),
]
