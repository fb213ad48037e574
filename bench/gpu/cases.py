"""The GPU's suites."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import einloom
from bench.case import Case, Shape, read_table


@dataclass(frozen=True)
class Work:
    """One case. A peer is given its module and the operands as its own arrays."""

    name: str
    shapes: Sequence[Shape]
    dtype: str
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    flops: float = 0
    #: Of an einsum.
    equation: str = ""


# PyTorch looks for a good path unasked.
_OPTIONS = {"cupy": {"optimize": True}}


def _einsum(case: Case) -> Work:
    return Work(
        case.name,
        case.shapes,
        case.dtype,
        partial(einloom.einsum, case.equation),
        lambda xp, *operands: xp.einsum(case.equation, *operands, **_OPTIONS.get(xp.__name__, {})),
        case.flops,
        case.equation,
    )


def _table(name: str, dtype: str | None = None) -> Iterator[Work]:
    for case in read_table(name):
        yield _einsum(dataclasses.replace(case, dtype=dtype or case.dtype))


def _reductions() -> Iterator[Work]:
    operators: list[Literal["add", "max"]] = ["add", "max"]
    for shape, op, count in itertools.product(
        [(84, 84, 84, 84), (255, 256, 256, 3)], operators, range(1, 5)
    ):
        for axes in itertools.combinations(range(4), count):
            equation = "abcd->" + "".join(x for i, x in enumerate("abcd") if i not in axes)
            name = "sum" if op == "add" else "amax"
            yield Work(
                f"{op} {equation} d={shape[-1]}",
                [shape],
                "float32",
                partial(einloom.reduce, equation, op=op),
                lambda xp, a, name=name, axes=axes: getattr(xp, name)(a, axes),
            )


def _trinary() -> Iterator[Work]:
    yield Work(
        "max(2 tanh(A), 3 B) + C",
        [(256, 384, 384), (384, 384, 256), (256, 384, 384)],
        "float32",
        partial(
            einloom.elementwise,
            "abc,cba,abc->abc",
            unary=("tanh", "identity", "identity"),
            binary=("max", "add"),
            scale=(2, 3, 1),
        ),
        lambda xp, a, b, c: xp.maximum(2 * xp.tanh(a), 3 * b.swapaxes(0, 2)) + c,
    )


def _einsums(dtypes: Sequence[str], cases: dict[str, tuple[str, dict[str, int]]]) -> Iterator[Work]:
    for dtype, (name, (equation, extents)) in itertools.product(dtypes, cases.items()):
        shapes = [tuple(extents[x] for x in term) for term in equation.split("->")[0].split(",")]
        yield _einsum(Case.dense(f"{name} {dtype}", equation, shapes, dtype))


_NETWORKS = {
    "chain": ("ij,jk,kl->il", dict.fromkeys("ijkl", 4096)),
    "low rank": ("ti,ir,ro->to", {"t": 16384, "i": 4096, "r": 64, "o": 4096}),
    "bilinear": ("bi,oij,bj->bo", {"b": 2048, "i": 256, "j": 256, "o": 256}),
    "linear attention": ("hqd,hkd,hke->hqe", {"h": 64, "q": 4096, "k": 4096, "d": 128, "e": 128}),
    "ao2mo": ("pqrs,pi,qj,rk,sl->ijkl", dict.fromkeys("pqrsijkl", 96)),
    "dmrg": ("awb,bsc,wvts,dvc->atd", dict.fromkeys("abcd", 1024) | dict.fromkeys("wvst", 4)),
}
_SMALL = {
    "product": ("ij,jk->ik", dict.fromkeys("ijk", 32)),
    "batch": ("bij,bkj->bik", dict.fromkeys("bijk", 16)),
    "permuted": ("aebf,dfce->abcd", dict.fromkeys("abcdef", 8)),
    "chain": ("ij,jk,kl->il", dict.fromkeys("ijkl", 32)),
}

_AT_MEMORY_SPEED = "0.85 of a copy"
_AHEAD_OF_TORCH = "mean 1.5 times PyTorch, worst 0.9"
#: Each suite's cases and goal, the most telling first.
SUITES: dict[str, tuple[Callable[[], Iterable[Work]], str]] = {
    "tccg_f32": (partial(_table, "tccg_f32"), _AHEAD_OF_TORCH),
    "tccg_f64": (partial(_table, "tccg_f64"), _AHEAD_OF_TORCH),
    "tccg_bf16": (partial(_table, "tccg_f32", "bfloat16"), _AHEAD_OF_TORCH),
    "transpose": (partial(_table, "transpose"), _AT_MEMORY_SPEED),
    "transpose_bf16": (partial(_table, "transpose", "bfloat16"), ""),
    "networks": (partial(_einsums, ["bfloat16", "float16", "float32"], _NETWORKS), ""),
    "small": (partial(_einsums, ["float32"], _SMALL), ""),
    "tccg_f16": (partial(_table, "tccg_f32", "float16"), ""),
    "tccg_c64": (partial(_table, "tccg_f64", "complex64"), ""),
    "tccg_c128": (partial(_table, "tccg_f64", "complex128"), ""),
    "trinary": (_trinary, _AT_MEMORY_SPEED),
    "reductions": (_reductions, _AT_MEMORY_SPEED),
}
