"""Races einloom against PyTorch and CuPy on a GPU: python -m bench.gpu"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

import einloom
from bench import report
from bench.case import Case, Shape, read_table
from bench.model import OURS, Call, Row, Suite

# Calls are queued this many at a time, so that waiting for the device is a small part of a sample.
CALLS_PER_SAMPLE = 20
SAMPLES = 5
# Relative to the largest value. TF32 arithmetic would fail the first.
TOLERANCE = {torch.float32: 5e-5, torch.float64: 1e-12}


@dataclass(frozen=True)
class Work:
    """One case. A peer is given its module and the operands as its own arrays."""

    name: str
    shapes: Sequence[Shape]
    dtype: str
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    flops: float = 0


def _einsum(case: Case) -> Work:
    return Work(
        case.name,
        [view.shape for view in case.views],
        case.dtype,
        partial(einloom.einsum, case.equation),
        lambda xp, *operands: xp.einsum(case.equation, *operands),
        case.flops,
    )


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


def _table(name: str) -> Callable[[], Iterator[Work]]:
    return lambda: map(_einsum, read_table(name))


_AT_MEMORY_SPEED = "0.85 of a copy"
_AHEAD_OF_TORCH = "mean 1.3 times PyTorch, worst 0.9"
SUITES = {
    "transpose": (_table("transpose"), _AT_MEMORY_SPEED),
    "trinary": (_trinary, _AT_MEMORY_SPEED),
    "reductions": (_reductions, _AT_MEMORY_SPEED),
    "tccg_f32": (_table("tccg_f32"), _AHEAD_OF_TORCH),
    "tccg_f64": (_table("tccg_f64"), _AHEAD_OF_TORCH),
}


def _seconds(run: Call, device: torch.device) -> float:
    """The median, after a sample that warms up."""
    samples = []
    for _ in range(1 + SAMPLES):
        start = time.perf_counter()
        for _ in range(CALLS_PER_SAMPLE):
            run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        samples.append((time.perf_counter() - start) / CALLS_PER_SAMPLE)
    return statistics.median(samples[1:])


def race(work: Work, device: torch.device) -> Row:
    """Every contender leaves a row-major result, so a permutation is never timed as a view."""
    dtype = getattr(torch, work.dtype)
    operands = [torch.rand(shape, dtype=dtype, device=device) - 0.25 for shape in work.shapes]
    wanted = work.peer(torch, *(operand.double() for operand in operands))
    out = torch.full(wanted.shape, torch.nan, dtype=dtype, device=device)
    work.ours(*operands, out=out)
    error = ((out - wanted).abs().max() / wanted.abs().max()).item()
    if not error <= TOLERANCE[dtype]:
        raise AssertionError(f"differs from PyTorch in double precision by {error:.3g}")
    del wanted

    contenders = {
        OURS: lambda: work.ours(*operands, out=out),
        "torch": lambda: work.peer(torch, *operands).contiguous(),
    }
    if device.type == "cuda" and importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        arrays = [cupy.from_dlpack(operand) for operand in operands]
        contenders["cupy"] = lambda: cupy.ascontiguousarray(work.peer(cupy, *arrays))

    row = Row(work.name, flops=work.flops, bytes=sum(x.nbytes for x in (*operands, out)))
    row.seconds = {name: _seconds(run, device) for name, run in contenders.items()}
    if work.flops:
        row.yardsticks["torch"] = row.seconds["torch"]
    else:
        source = torch.rand(int(row.bytes) // 8, device=device)
        row.yardsticks["copy"] = _seconds(partial(torch.empty_like(source).copy_, source), device)
    return row


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    parser.add_argument("-k", "--filter", type=re.compile, default="", help="of SUITE/CASE")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--output", type=Path, default=Path("build/results"), help="gets the JSON")
    arguments = parser.parse_args()
    if arguments.device.type == "cuda" and not torch.cuda.is_available():
        print("skipped: PyTorch finds no GPU")
        return 0

    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    arguments.output.mkdir(parents=True, exist_ok=True)
    context = {"einloom": einloom.info(), "torch": str(torch.__version__)}
    summaries, right = [], True
    for name, (cases, goal) in SUITES.items():
        chosen = [work for work in cases() if arguments.filter.search(f"{name}/{work.name}")]
        if not chosen:
            continue
        print(f"\n{name}\n{report.HEADING}")
        rows = []
        for work in chosen:
            try:
                rows.append(race(work, arguments.device))
                print(report.line(rows[-1]), flush=True)
            except AssertionError as error:
                print(f"{work.name}: WRONG RESULT: {error}", flush=True)
                right = False
        report.write_json(arguments.output / f"gpu_{name}.json", rows, context)
        suite = Suite(name, name, lambda _: (), goal)
        summaries += [f"{name}: {line}" for line in report.summary_lines(suite, rows)]
    print("", *summaries, sep="\n")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
