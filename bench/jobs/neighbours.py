"""Times a contraction and another library's call, each alone and then in one loop.

python -m bench.jobs.neighbours NEIGHBOUR EXTENT prints the seconds of the contraction, and the
share of its speed that each keeps. Any contraction empties the caches, so the neighbour has a
second share. That is of its speed in a loop with the same contraction on one thread, which leaves
the neighbour's threads alone.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import einloom

Call = Callable[[], object]

ROUNDS = 9
SECONDS = 0.2
#: Longer than any library's threads spin.
REST = 0.15
random = np.random.default_rng(0)


def neighbour(name: str) -> Call:
    vector, matrix = random.standard_normal(1_000_000), random.standard_normal((300, 300))
    if name == "dot":
        return partial(np.dot, vector, vector)
    if name == "gemm":
        return partial(np.dot, matrix, matrix)
    if name == "torch":
        import torch

        return partial(torch.softmax, torch.from_numpy(vector).float().view(1000, -1), 1)
    import scipy.linalg

    return partial(getattr(scipy.linalg, name), matrix)


def typical_seconds(*calls: Call) -> list[float]:
    time.sleep(REST)
    times: list[list[float]] = [[] for _ in calls]
    deadline = time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.mean(taken[1:] or taken) for taken in times]


other, n = neighbour(sys.argv[1]), int(sys.argv[2])
ours = partial(einloom.einsum, "aibj,jbc->aic", *map(random.random, [(n, 4, 4, n), (n, 4, n)]))
threads, shares = einloom.get_num_threads(), []
for _ in range(ROUNDS):
    (ours_alone,), together = typical_seconds(ours), typical_seconds(ours, other)
    (other_alone,) = typical_seconds(other)
    einloom.set_num_threads(1)
    other_when_cold = typical_seconds(ours, other)[1]
    einloom.set_num_threads(threads)
    shares.append(np.divide([ours_alone, other_alone, other_when_cold], [*together, together[1]]))
print(ours_alone, *np.median(shares, axis=0))
