"""Whole programs, unchanged and each in a process of its own: see bench/jobs."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.model import OURS, Figure, Job, Row, Settings, Suite

_TUNING = re.compile(r"(OMP|GOMP|KMP|OPENBLAS|MKL|TBLIS)_.*|EINLOOM_NUM_THREADS")

#: The command, and how far the two answers may differ.
_JOBS = {
    "rccsd": ("coupled_cluster RCCSD ethylene cc-pVTZ", 1e-8),
    "rccsd_pytblis": ("coupled_cluster RCCSD ethylene cc-pVTZ", 1e-8),
    "gccsd": ("coupled_cluster GCCSD water cc-pVDZ", 1e-8),
    "lanczos": ("lanczos", 1e-8),
    "quimb_dmrg": ("quimb_dmrg", 1e-8),
    **{f"tenpy_{bond}": (f"tenpy_dmrg {bond}", 1e-10) for bond in (64, 128, 256)},
    "transformer": ("transformer", 1e-3),
    "stresses": ("small_calls stresses", 1e-8),
    "blocks": ("small_calls blocks", 1e-8),
}
_NEIGHBOURS = ("dot", "gemm", "lu_factor", "qr", "torch")
_EXTENTS = (144, 256, 512)


def _run(command: str, *launcher: str, has_pytblis: bool = False) -> list[float]:
    """The numbers that a program prints. Nothing but its affinity tells it what threads to use."""
    module, *arguments = command.split()
    environment = {name: x for name, x in os.environ.items() if not _TUNING.fullmatch(name)}
    with tempfile.TemporaryDirectory() as folder:
        if not has_pytblis:  # PySCF would pick up our peer, which it is not installed with.
            Path(folder, "pytblis.py").write_text("raise ImportError")
        environment["PYTHONPATH"] = os.pathsep.join([folder, *sys.path])
        line = [sys.executable, *launcher, "-m", f"bench.jobs.{module}", *arguments]
        return [float(word) for word in subprocess.check_output(line, env=environment).split()]


def _job(name: str, command: str, tolerance: float, settings: Settings) -> list[Row]:
    launchers: dict[str, tuple[str, ...]] = {"stock": ()} if settings.peers else {}
    if settings.ours:
        launchers[OURS] = ("-m", "einloom")
    run = partial(_run, command, has_pytblis=name.endswith("_pytblis"))
    rounds = [
        {who: run(*launcher) for who, launcher in launchers.items()} for _ in range(settings.rounds)
    ]
    answers = [answer for each in rounds for _, answer in each.values()]
    if not max(answers) - min(answers) <= tolerance:
        raise AssertionError(f"the answers range from {min(answers)} to {max(answers)}")
    times = {who: [each[who][0] for each in rounds] for who in launchers}
    return [Row(name, {who: statistics.median(x) for who, x in times.items()}, details=times)]


def _neighbour(name: str, extent: int) -> list[Figure]:
    seconds, ours, theirs, theirs_when_cold = _run(f"neighbours {name} {extent}")
    case = f"{name} and {seconds * 1e3:.2g} ms of einloom"
    return [
        Figure(f"{case}: einloom keeps", ours, "", "0.9"),
        Figure(f"{case}: {name} keeps", theirs, ""),
        Figure(f"{case}: with caches as cold", theirs_when_cold, "", "0.9"),
    ]


SUITES = [
    Suite(
        "jobs",
        "whole programs, by python -m einloom against python",
        lambda s: [Job(name, partial(_job, name, *job, s)) for name, job in _JOBS.items()],
        "none below 1",
        races=False,
    ),
    Suite(
        "neighbours",
        "the share of its speed that each keeps, in a loop with another library",
        lambda s: [
            Job(f"{name}_{extent}", partial(_neighbour, name, extent))
            for name in _NEIGHBOURS
            for extent in _EXTENTS
            if s.ours
        ],
        races=False,
    ),
]
