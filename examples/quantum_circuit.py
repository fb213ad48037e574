"""One amplitude of a random quantum circuit, as a tensor network sliced to fit a memory limit.

Run it as `python examples/quantum_circuit.py`. The result is checked against a state vector.
"""

from __future__ import annotations

import argparse
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import einloom

Gate = tuple[NDArray[np.complex128], int, int]


def random_circuit(side: int, depth: int, rng: np.random.Generator) -> list[Gate]:
    """Layers of random two-qubit gates between neighbours on a square grid."""
    grid = np.arange(side * side).reshape(side, side)
    gates = []
    for layer in range(depth):
        rows, start = grid.T if layer % 2 else grid, layer // 2 % 2
        for a, b in zip(rows[:, start:-1:2].flat, rows[:, start + 1 :: 2].flat, strict=True):
            unitary, _ = np.linalg.qr(rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4)))
            gates.append((unitary.reshape(2, 2, 2, 2), int(a), int(b)))
    return gates


def network(gates: list[Gate], bits: list[int]) -> list[Any]:
    """The amplitude of `bits`, as operands that are each followed by their labels."""
    basis = np.eye(2)
    labels = itertools.count()
    wires = [next(labels) for _ in bits]
    terms = [(basis[0], [wire]) for wire in wires]
    for unitary, a, b in gates:
        before = [wires[a], wires[b]]
        wires[a], wires[b] = next(labels), next(labels)
        terms.append((unitary, [wires[a], wires[b], *before]))
    terms += [(basis[bit], [wire]) for bit, wire in zip(bits, wires, strict=True)]
    return [part for term in terms for part in term]


def state_vector(gates: list[Gate], qubits: int) -> NDArray[Any]:
    """The whole final state, with NumPy alone."""
    state: NDArray[Any] = np.zeros((2,) * qubits, complex)
    state.flat[0] = 1
    for unitary, a, b in gates:
        state = np.moveaxis(np.tensordot(unitary, state, ([2, 3], [a, b])), (0, 1), (a, b))
    return state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=4, help="of the grid of qubits")
    parser.add_argument("--depth", type=int, default=16, help="layers of gates")
    parser.add_argument("--memory-limit", type=int, default=256 << 10, help="in bytes")
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    gates = random_circuit(arguments.side, arguments.depth, rng)
    bits = rng.integers(2, size=arguments.side**2).tolist()
    terms = network(gates, bits)
    plan = einloom.plan(*terms, memory_limit=arguments.memory_limit, progress=True)
    print(f"{len(bits)} qubits, {len(gates)} gates: {plan.num_slices} slices, ", end="")
    print(f"{plan.flops:.3g} flops, {plan.peak_bytes} bytes")

    amplitude = plan(*terms[::2], progress=True)
    expected = state_vector(gates, len(bits))[tuple(bits)]
    print(f"amplitude    {amplitude:.12f}\nstate vector {expected:.12f}")
    if abs(amplitude - expected) > 1e-12:
        raise SystemExit("the amplitude is wrong")


if __name__ == "__main__":
    main()
