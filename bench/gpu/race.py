"""Checks and times one case. Every contender leaves a row-major result."""

from __future__ import annotations

import importlib
import math
import statistics
import time
from collections.abc import Collection, Sequence
from functools import partial

import torch

from bench.gpu.cases import Work
from bench.model import OURS, Call, Row

PEERS = ("torch", "cupy", "cutensor")
ROUNDS = 5
# A sample queues calls for this long, so that waiting for the device is a small part of it.
SAMPLE_SECONDS = 3e-3
# Relative to the largest value. TF32 arithmetic would fail the first, and so would a half-precision
# result that was rounded twice.
TOLERANCE = {
    torch.float32: 5e-5,
    torch.complex64: 5e-5,
    torch.float64: 1e-12,
    torch.complex128: 1e-12,
    torch.float16: 2**-11 + 5e-5,
    torch.bfloat16: 2**-8 + 5e-5,
}


def _sample(run: Call, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def _seconds(runs: dict[str, Call]) -> dict[str, float]:
    """Medians of wall time, the host's work included, with the contenders taking turns."""
    for run in runs.values():
        _sample(run, 1)
    calls = {name: math.ceil(SAMPLE_SECONDS / _sample(run, 2)) for name, run in runs.items()}
    rounds = [
        {name: _sample(run, calls[name]) for name, run in runs.items()} for _ in range(ROUNDS)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in runs}


def _operands(work: Work) -> list[torch.Tensor]:
    """Random, and scaled so that f16 holds the result."""
    dtype = getattr(torch, work.dtype)
    scale = 1 / 8 if len(work.shapes) > 2 and work.equation else 1
    return [(torch.rand(s, dtype=dtype, device="cuda") - 0.375) * scale for s in work.shapes]


def _checked_output(work: Work, operands: Sequence[torch.Tensor]) -> torch.Tensor:
    dtype = operands[0].dtype
    wanted = work.peer(torch, *(x.to(torch.promote_types(dtype, torch.float64)) for x in operands))
    out = torch.full(wanted.shape, torch.nan, dtype=dtype, device="cuda")
    work.ours(*operands, out=out)
    error = ((out - wanted).abs().max() / wanted.abs().max()).item()
    if not error <= TOLERANCE[dtype]:
        raise AssertionError(f"differs from PyTorch in double precision by {error:.3g}")
    return out


def _through_cupy(peer: str, work: Work, tensors: Sequence[torch.Tensor]) -> Call:
    """Raises ImportError or NotImplementedError to say why the peer cannot run."""
    cupy = importlib.import_module("cupy")
    if work.dtype == "bfloat16":
        raise NotImplementedError("CuPy's einsum and cuTENSOR bindings take no bfloat16")
    cupy.get_default_memory_pool().free_all_blocks()
    *arrays, out = map(cupy.from_dlpack, tensors)
    if peer == "cupy":
        return lambda: cupy.ascontiguousarray(work.peer(cupy, *arrays))
    cutensor = importlib.import_module("cupyx.cutensor")
    if not work.equation or len(arrays) != 2:
        raise NotImplementedError("cuTENSOR is raced on single contractions")
    a, b, d = (cutensor.create_mode(*term) for term in work.equation.replace("->", ",").split(","))
    return partial(cutensor.contraction, 1, arrays[0], a, arrays[1], b, 0, out, d)


def race(work: Work, peers: Collection[str]) -> Row:
    operands = _operands(work)
    out = _checked_output(work, operands)
    row = Row(work.name, flops=work.flops, bytes=sum(x.nbytes for x in (*operands, out)))
    runs: dict[str, Call] = {OURS: lambda: work.ours(*operands, out=out)}
    for peer in peers:
        if peer == "torch":
            runs[peer] = lambda: work.peer(torch, *operands).contiguous()
            continue
        try:
            run = _through_cupy(peer, work, [*operands, out])
            run()
            runs[peer] = run
        except (ImportError, NotImplementedError, MemoryError) as error:
            row.absent[peer] = str(error)
    if not work.flops:
        source = torch.rand(int(row.bytes) // 8, device="cuda")
        runs["copy"] = partial(torch.empty_like(source).copy_, source)

    row.seconds = _seconds(runs)
    if "copy" in runs:
        row.yardsticks["copy"] = row.seconds.pop("copy")
    elif "torch" in runs:
        row.yardsticks["torch"] = row.seconds["torch"]
    return row
