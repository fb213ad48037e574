"""einloom inside other programs: autograd, the import, and the command line."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.case import Shape, random_array
from bench.contenders import library
from bench.model import OURS, Contender, Figure, Job, Race, Settings, Suite

_AUTOGRAD: dict[str, tuple[str, list[Shape]]] = {
    "chain_64": ("ij,jk,kl->il", [(64, 64)] * 3),
    "chain_512": ("ij,jk,kl->il", [(512, 512)] * 3),
    "bilinear": ("bn,anm,bm->ba", [(256, 128), (64, 128, 128), (256, 128)]),
    "attention": ("bhqd,bhkd,bhke->bqhe", [(8, 8, 256, 64)] * 3),
    "tucker": ("abc,ia,jb->ijc", [(96, 96, 96), (128, 96), (128, 96)]),
    "elements": ("eijk,ai,bj,ck->eabc", [(20_000, 6, 6, 6), *[(7, 6)] * 3]),
    "rotations": ("nij,njk,nlk->nil", [(500_000, 3, 3)] * 3),
    "equivariant": ("zui,zj,ijk,zu->zuk", [(10_000, 64, 5), (10_000, 5), (5, 5, 7), (10_000, 64)]),
}


def _autograd(equation: str, shapes: list[Shape], settings: Settings) -> Race:
    torch = library("torch", settings.threads)
    operands = [
        torch.from_numpy(random_array(shape, "float32", seed)).requires_grad_()
        for seed, shape in enumerate(shapes)
    ]
    weights = torch.rand(torch.einsum(equation, *operands).shape)

    def both_ways(name: str) -> Contender:
        einsum = library(name, settings.threads).einsum

        def run() -> tuple[Any, ...]:
            result = einsum(equation, *operands)
            return result, *torch.autograd.grad(result, operands, weights)

        return Contender(name, run)

    return Race([both_ways("torch"), both_ways(OURS)], dtype="float32")


_IMPORTS = """
import time
times = [time.perf_counter()]
import numpy
times.append(time.perf_counter())
import einloom
print(times[1] - times[0], time.perf_counter() - times[1])
"""


def _import() -> list[Figure]:
    # The first run compiles both packages to bytecode, as installing them would.
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", _IMPORTS]
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        runs = [subprocess.check_output(command, env=environment).split() for _ in range(6)]
    theirs, ours = np.array(runs, float).min(axis=0)
    return [
        Figure("import einloom, after NumPy", ours * 1e3, "ms"),
        Figure("as a share of import numpy", ours / theirs, "", "under 0.25"),
    ]


def _command_line(program: Path) -> list[Figure]:
    rows, columns, width = 32768, 16384, 8
    with tempfile.TemporaryDirectory() as folder:
        a, b, out = (Path(folder, f"{name}.npy") for name in ("a", "b", "out"))
        row = random_array((columns,), "float32")
        with a.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, columns)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(rows):
                file.write(row.data)
        np.save(b, random_array((columns, width), "float32"))
        # A child's peak starts at that of its parent, so the parent is a new, small process.
        launcher = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        command: list[Any] = [program, "einsum", "ij,jk->ik", a, b, "-o", out]
        peak = 1024 * int(
            subprocess.check_output([sys.executable, "-c", launcher, *command]).split()[-1]
        )
        np.testing.assert_allclose(np.load(out)[-1], row @ np.load(b), atol=1e-2)
        files = sum(path.stat().st_size for path in (a, b, out))
    return [Figure("einloom einsum on 2 GiB: peak memory over files", peak / files, "x", "1.1")]


def _processes(settings: Settings) -> list[Job]:
    jobs = [Job("import", _import)]
    program = settings.build / "cli" / "einloom"
    if os.access(program, os.X_OK):
        jobs.append(Job("command_line", partial(_command_line, program)))
    else:
        print(f"\ncommand_line: skipped, since there is no {program}; `make bench` builds it")
    return jobs if settings.ours else []


SUITES = [
    Suite(
        "autograd",
        "forward and backward of networks, against torch.einsum",
        lambda s: [Job(k, partial(_autograd, *v, s)) for k, v in _AUTOGRAD.items() if s.ours],
        "1",
    ),
    Suite(
        "process", "the time to import, and the memory of the command line", _processes, races=False
    ),
]
