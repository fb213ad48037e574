"""Two-site updates of a dense DMRG: Lanczos steps by `np.tensordot`, then an SVD."""

import time
from typing import Any

import numpy as np

BOND, SITE, MPO, STEPS, UPDATES = 256, 2, 5, 20, 4
random = np.random.default_rng(0)


def symmetric(shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    array = random.standard_normal(shape) / np.sqrt(shape[-1])
    return array + array.transpose(axes)


left, right = (symmetric((BOND, MPO, BOND), (2, 1, 0)) for _ in range(2))
w = symmetric((MPO, MPO, SITE, SITE), (0, 1, 3, 2))


def apply(theta: Any) -> Any:
    x = np.tensordot(left, theta, axes=(0, 0))
    x = np.tensordot(x, w, axes=([0, 2], [0, 3]))
    x = np.tensordot(x, w, axes=([3, 1], [0, 3]))
    return np.tensordot(x, right, axes=([1, 3], [0, 1]))


def lowest(theta: Any) -> tuple[float, Any]:
    basis, diagonal, beside = [theta / np.linalg.norm(theta)], [], list[float]()
    for _ in range(STEPS):
        x = apply(basis[-1])
        diagonal.append(np.vdot(basis[-1], x))
        x -= diagonal[-1] * basis[-1]
        if beside:
            x -= beside[-1] * basis[-2]
        beside.append(float(np.linalg.norm(x)))
        basis.append(x / beside[-1])
    values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[:-1], -1))
    return values[0], sum(c * v for c, v in zip(vectors[:, 0], basis, strict=False))


theta = random.standard_normal((BOND, SITE, SITE, BOND))
start = time.perf_counter()
for _ in range(UPDATES):
    energy, theta = lowest(theta)
    u, s, v = np.linalg.svd(theta.reshape(BOND * SITE, -1), full_matrices=False)
    theta = ((u[:, :BOND] * s[:BOND]) @ v[:BOND]).reshape(theta.shape)
print(time.perf_counter() - start, energy)
