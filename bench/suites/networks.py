"""Whole networks: execution on given paths, the search for paths, and resident memory."""

from __future__ import annotations

import json
import math
import multiprocessing
import statistics
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.case import Labelled, Shape
from bench.contenders import as_torch, library
from bench.model import OURS, Contender, Figure, Job, Race, Settings, Suite
from bench.resident import in_new_process, peak_growth
from bench.timing import best_of, once

_MIB = 1 << 20
_SEARCH_SECONDS = 5
#: For each length of search, the goal in log10 multiply-adds.
_SYCAMORE_GOALS = {1: 18.7, 60: 18.04}
_SLICED_SECONDS = 60
_SLICED_GOAL = 18.7
_SLICED_LOG2_ELEMENTS = 30
#: The limit over the largest intermediate: room for two of them, and for the smaller ones beside.
_LIMIT_OVER_LARGEST = 2.25
#: For each number of operands, how many random networks the greedy searches are compared on.
_GREEDY_SAMPLES = {10: 20, 1000: 3}


@dataclass(frozen=True)
class Network(Labelled):
    equation: str
    operand_shapes: list[Shape]
    path: list[tuple[int, ...]] | None = None

    @staticmethod
    def read(file: Path) -> Network:
        """From the format of the einsum benchmark, or that of cotengra's examples."""
        data = json.loads(file.read_text(encoding="utf-8"))
        if "format_string" in data:
            path = list(map(tuple, data["paths"]["opt_flops"]["path"]))
            return Network(data["format_string"], list(map(tuple, data["shapes"])), path)
        equation = ",".join(map("".join, data["inputs"])) + "->" + "".join(data["output"])
        shapes = [tuple(data["size_dict"][label] for label in term) for term in data["inputs"]]
        return Network(equation, shapes)

    @property
    def shapes(self) -> list[Shape]:
        return self.operand_shapes

    def operands(self) -> list[NDArray[Any]]:
        """Positive, so that nothing cancels, and scaled so that the result is about 1."""
        rng = np.random.default_rng(0)
        extents, holders = self.extents, Counter("".join(self.terms))
        scales = [
            math.prod(extents[x] ** (-1 / holders[x]) for x in term if x not in self.output)
            for term in self.terms
        ]
        pairs = zip(scales, self.shapes, strict=True)
        return [rng.uniform(0.5 * scale, 1.5 * scale, shape) for scale, shape in pairs]

    def plan(self, settings: Settings, **options: Any) -> Any:
        return library(OURS, settings.threads).plan(self.equation, *self.shapes, **options)

    def tree(self, path: Any, settings: Settings) -> Any:
        """Costs are by cotengra's count, whoever found the path."""
        trees = library("cotengra", settings.threads).ContractionTree
        return trees.from_path(self.terms, self.output, self.extents, path=path)

    def log10_multiply_adds(self, path: Any, settings: Settings) -> float:
        return math.log10(self.tree(path, settings).total_flops())


def _files(settings: Settings, subfolder: str = "") -> list[Path]:
    if settings.networks is None:
        print("\nThe network files are skipped: name their folder with --networks.")
        return []
    return sorted((settings.networks / subfolder).glob("*.json"))


def _race(file: Path, settings: Settings) -> Race:
    network = Network.read(file)
    operands = network.operands()
    plan = partial(network.plan, settings, optimize=network.path, device="cpu")
    contenders, flops = [], 0
    if settings.ours:
        ours = cache(plan)
        contenders.append(Contender(OURS, lambda: ours()(*operands)))
        # In another type, so that the plan which is timed finds nothing in a cache.
        flops = network.plan(settings, optimize=network.path, dtype="float32").flops
    if settings.peers:
        expression = library("opt_einsum", settings.threads).contract_expression(
            network.equation, *network.shapes, optimize=network.path
        )
        tensors = [as_torch(operand, settings) for operand in operands]
        contenders.append(Contender("numpy", partial(expression, *operands, backend="numpy")))
        contenders.append(Contender("torch", partial(expression, *tensors, backend="torch")))
    return Race(contenders, plan=plan, flops=flops)


def _races(settings: Settings) -> list[Job]:
    return [Job(file.stem, partial(_race, file, settings)) for file in _files(settings)]


def _import_cotengra(settings: Settings, _: int) -> None:
    # cotengra takes up the other two if they are installed, and would race on without them.
    for name in ("cotengra", "cotengrust", "kahypar"):
        library(name, settings.threads)


def _cotengra_search(network: Network, seconds: float, settings: Settings) -> tuple[float, Any]:
    with ProcessPoolExecutor(settings.threads, multiprocessing.get_context("spawn")) as pool:
        # Starting the processes is not part of its time.
        list(pool.map(partial(_import_cotengra, settings), range(settings.threads)))
        optimizer = library("cotengra", settings.threads).HyperOptimizer(
            methods=["greedy", "kahypar"],
            minimize="flops",
            max_time=seconds,
            max_repeats=10**9,
            reconf_opts={},
            parallel=pool,
            on_trial_error="raise",
        )
        return once(
            lambda: optimizer.search(network.terms, network.output, network.extents).get_path()
        )


def _search(file: Path, seconds: float, goal: float | None, settings: Settings) -> list[Figure]:
    """With no goal, the goal is to match cotengra."""
    network = Network.read(file)
    found = {}
    if settings.ours:
        found[OURS] = once(lambda: network.plan(settings, search_seconds=seconds).path)
    if settings.peers and goal is None:
        found["cotengra"] = _cotengra_search(network, seconds, settings)
    return [
        Figure(
            f"{file.stem[:24]}, {name}, {taken:.1f} s",
            network.log10_multiply_adds(path, settings),
            "log10 multiply-adds",
            "" if name != OURS else f"at most {goal}" if goal else "no more than cotengra",
        )
        for name, (taken, path) in found.items()
    ]


def _sliced_search(file: Path, settings: Settings) -> list[Figure]:
    network = Network.read(file)
    dtype = np.dtype("complex64")
    limit = int(_LIMIT_OVER_LARGEST * 2**_SLICED_LOG2_ELEMENTS * dtype.itemsize)
    taken, plan = once(
        lambda: network.plan(
            settings, dtype=dtype, memory_limit=limit, search_seconds=_SLICED_SECONDS
        )
    )
    tree = network.tree(plan.path, settings)
    # A plan numbers labels by first appearance. Every extent is 2, so a cut takes a whole label.
    labels = list(dict.fromkeys("".join(network.terms)))
    for label, _ in plan.__getstate__()["cuts"]:
        tree.remove_ind_(labels[label])
    assert tree.nslices == plan.num_slices
    name = f"{file.stem[:24]}, sliced, {taken:.1f} s"
    return [
        Figure(
            name, math.log10(tree.total_flops()), "log10 multiply-adds", f"at most {_SLICED_GOAL}"
        ),
        Figure(
            f"{name}, largest intermediate",
            math.log2(tree.max_size()),
            "log2 elements",
            f"at most {_SLICED_LOG2_ELEMENTS}",
        ),
    ]


def _greedy(operands: int, samples: int, settings: Settings) -> list[Figure]:
    opt_einsum = library("opt_einsum", settings.threads)
    rand_equation = library("opt_einsum.testing", settings.threads).rand_equation
    speeds, costs = [], []
    for seed in range(samples):
        network = Network(*rand_equation(operands, 3, n_out=2, d_min=2, d_max=5, seed=seed))
        arguments = (network.equation, *network.shapes)
        ours = partial(library(OURS, settings.threads).plan, *arguments, optimize="greedy")
        theirs = partial(opt_einsum.contract_path, *arguments, shapes=True, optimize="greedy")
        speeds.append(best_of(theirs, settings.rounds) / best_of(ours, settings.rounds))
        cost = partial(network.log10_multiply_adds, settings=settings)
        costs.append(10 ** (cost(ours().path) - cost(theirs()[0])))
    name, mean = f"greedy on {operands} operands", statistics.geometric_mean
    return [
        Figure(f"{name}, mean speed", mean(speeds), "x opt_einsum's", "10"),
        Figure(f"{name}, mean cost", mean(costs), "x opt_einsum's", "at most 1"),
        Figure(f"{name}, worst cost", max(costs), "x opt_einsum's", "at most 1"),
    ]


def _searches(settings: Settings) -> list[Job]:
    jobs = [
        Job(f"greedy_{operands}", partial(_greedy, operands, samples, settings))
        for operands, samples in _GREEDY_SAMPLES.items()
        if settings.ours and settings.peers
    ]
    for file in _files(settings, "search"):
        is_sycamore = file.stem.startswith("sycamore")
        goals = {_SEARCH_SECONDS: None, **(_SYCAMORE_GOALS if is_sycamore else {})}
        jobs += [
            Job(f"{file.stem}_{seconds}s", partial(_search, file, seconds, goal, settings))
            for seconds, goal in goals.items()
        ]
        if is_sycamore and settings.ours:
            jobs.append(Job(f"{file.stem}_sliced", partial(_sliced_search, file, settings)))
    return jobs


def _measure_resident(file: Path, limit: int | None, settings: Settings) -> tuple[int, int]:
    """`peak_bytes`, and the peak resident bytes of a run beyond its inputs and output."""
    network = Network.read(file)
    operands = network.operands()
    sizes = []

    def work() -> None:
        plan = network.plan(settings, optimize=network.path, memory_limit=limit)
        sizes.extend([plan(*operands).nbytes, plan.peak_bytes])

    grown = peak_growth(work)
    return sizes[1], grown - sizes[0]


def _resident(file: Path, settings: Settings) -> list[Figure]:
    network = Network.read(file)
    whole = network.plan(settings, optimize=network.path).peak_bytes
    figures = []
    for limit in (None, whole // 8) if whole > 32 * _MIB else (None,):
        peak, resident = in_new_process(_measure_resident, file, limit, settings)
        name = f"{file.stem[:24]}, {f'limit {limit / _MIB:.0f} MiB' if limit else 'no limit'}"
        allowed = f"at most {1.1 * peak / _MIB + 32:.0f}"
        figures.append(
            Figure(f"{name}, peak_bytes", peak / _MIB, "MiB", "the limit" if limit else "")
        )
        figures.append(Figure(f"{name}, resident", resident / _MIB, "MiB", allowed))
    return figures


def _residents(settings: Settings) -> list[Job]:
    files = _files(settings) if settings.ours else []
    return [Job(file.stem, partial(_resident, file, settings)) for file in files]


SUITES = [
    Suite("networks", "networks on given paths, against opt_einsum", _races, "mean 2, worst 1"),
    Suite(
        "search", "the search for paths, against opt_einsum and cotengra", _searches, races=False
    ),
    Suite(
        "resident", "the memory that networks take, against their plans", _residents, races=False
    ),
]
