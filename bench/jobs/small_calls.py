"""Jobs with next to nothing to gain, whose time goes to the calls themselves."""

import sys
import time

import numpy as np

random = np.random.default_rng(0)


def stresses() -> float:
    """A material point at a time, as in a finite-element code."""
    stiffness, frame = random.standard_normal((3, 3, 3, 3)), random.standard_normal((3, 3))
    energy = 0.0
    for gradient in random.standard_normal((100_000, 3, 3)):
        strain = np.einsum("ki,kj->ij", gradient, frame)
        stress = np.einsum("ijkl,kl->ij", stiffness, strain)
        energy += np.einsum("ij,ij", stress, strain) + np.einsum("ii", stress)
    return energy / 100_000


def blocks() -> float:
    """Small blocks of thousands of shapes, as in a code with symmetry sectors."""
    source = random.standard_normal((2, 24, 24, 24))
    total = 0.0
    for i, j, k, m in 100 * random.integers(1, 25, (2000, 4)).tolist():
        total += np.tensordot(source[0, :i, :j, :k], source[1, :k, :m, :j], ([1, 2], [2, 0]))[0, 0]
    return total / 200_000


start = time.perf_counter()
answer = {"stresses": stresses, "blocks": blocks}[sys.argv[1]]()
print(time.perf_counter() - start, answer)
