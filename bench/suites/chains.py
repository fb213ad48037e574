"""Chains of small contractions against the machine's limit, and gates against a simulator."""

from __future__ import annotations

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.case import Case, random_array, read_table
from bench.contenders import as_torch, jitted, library
from bench.machine import copies
from bench.model import OURS, Contender, Figure, Job, Race, Row, Settings, Suite
from bench.timing import best_of, run_race

_MIB = 1 << 20
_MATRIX_SIDE = 2048
_QUBITS, _GATES = 24, 35


def _flops(case: Case, settings: Settings) -> float:
    """Real operations, along the path that has the fewest."""
    plan = library(OURS, settings.threads).plan(case.equation, *case.shapes, optimize="optimal")
    return float(plan.flops * (4 if "complex" in case.dtype else 1))


@cache
def _flops_per_second(dtype: str, settings: Settings) -> float:
    """Of the fastest large matrix product."""
    a, b, out = (random_array((_MATRIX_SIDE,) * 2, dtype, seed) for seed in range(3))
    products = [
        partial(library(OURS, settings.threads).einsum, "ik,kj->ij", a, b, out=out),
        partial(np.matmul, a, b, out=out),
        partial(library("torch", settings.threads).mm, *(as_torch(x, settings) for x in (a, b))),
    ]
    flops = 2 * _MATRIX_SIDE**3 * (4 if "complex" in dtype else 1)
    return flops / min(best_of(product, settings.rounds) for product in products)


def _chain(case: Case, settings: Settings) -> list[Row | Figure]:
    einloom, operands = library(OURS, settings.threads), case.bases()
    contenders = [Contender(OURS, partial(einloom.einsum, case.equation, *operands))]
    if settings.peers:
        expression = library("opt_einsum", settings.threads).contract_expression(
            case.equation, *case.shapes, optimize="dp"
        )
        tensors = [as_torch(operand, settings) for operand in operands]
        contenders += [
            Contender("numpy", partial(expression, *operands, backend="numpy")),
            Contender("torch", partial(expression, *tensors, backend="torch")),
            Contender("jax", jitted(partial(expression, backend="jax"), operands, settings)),
        ]
    plan = partial(einloom.plan, case.equation, *operands)
    race = Race(
        contenders,
        yardsticks=copies(case.bytes, settings),
        plan=plan,
        flops=_flops(case, settings),
        bytes=case.bytes,
        dtype=case.dtype,
    )
    row = run_race(case.name, race, settings)
    arithmetic = race.flops / _flops_per_second(case.dtype, settings)
    row.yardsticks = {"the limit": max(min(row.yardsticks.values()), arithmetic)}
    return [row, Figure(f"{case.name}, peak_bytes", plan().peak_bytes / _MIB, "MiB")]


def _circuit(pairs: list[tuple[int, int]]) -> tuple[list[Any], list[NDArray[Any]]]:
    """The labels of the state, of each gate and of the result; and random unitary gates."""
    rng = np.random.default_rng(0)
    wires = list(range(_QUBITS))
    terms, gates = [wires.copy()], []
    for number, (a, b) in enumerate(pairs):
        before = [wires[a], wires[b]]
        wires[a], wires[b] = _QUBITS + 2 * number, _QUBITS + 2 * number + 1
        terms.append([wires[a], wires[b], *before])
        unitary, _ = np.linalg.qr(rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4)))
        gates.append(unitary.astype(np.complex64).reshape(2, 2, 2, 2))
    return [*terms, wires], gates


def _qsim(pairs: Any, gates: Any, state: NDArray[Any], settings: Settings) -> list[Contender]:
    cirq, qsim = library("cirq", settings.threads), library("qsimcirq", settings.threads)
    qubits = cirq.LineQubit.range(_QUBITS)
    circuit = cirq.Circuit(
        cirq.MatrixGate(gate.reshape(4, 4), unitary_check=False)(qubits[a], qubits[b])
        for (a, b), gate in zip(pairs, gates, strict=True)
    )

    def run(simulator: Any) -> Any:
        result = simulator.simulate(circuit, qubit_order=qubits, initial_state=state.ravel())
        return result.final_state_vector.reshape(state.shape)

    # qsim multiplies gates together, up to a number of qubits. Its default is two.
    options = partial(qsim.QSimOptions, cpu_threads=settings.threads)
    return [
        Contender(f"qsim, fusing {n}", partial(run, qsim.QSimSimulator(options(n))))
        for n in (2, 3, 4)
    ]


def _gates(pairs: list[tuple[int, int]], settings: Settings) -> Race:
    (*terms, output), gates = _circuit(pairs)
    state = random_array((2,) * _QUBITS, "complex64")
    state /= math.sqrt(np.vdot(state, state).real)
    einloom = library(OURS, settings.threads)
    arguments = [x for pair in zip([state, *gates], terms, strict=True) for x in pair] + [output]
    contenders = [Contender(OURS, partial(einloom.einsum, *arguments))]
    if settings.peers:
        contenders += _qsim(pairs, gates, state, settings)
    scratch = state.copy()
    in_place = partial(einloom.einsum, scratch, *arguments[1:], out=scratch)
    return Race(
        contenders,
        yardsticks=[Contender("out=state", in_place)],
        plan=partial(einloom.plan, *arguments),
        dtype="complex64",
    )


def _circuits(settings: Settings) -> list[Job]:
    rng = np.random.default_rng(0)
    layers = [(a, a + 1) for layer in range(3) for a in range(layer % 2, _QUBITS - 1, 2)]
    circuits = {
        "brick_wall": layers[:_GATES],
        "random_pairs": [tuple(rng.choice(_QUBITS, 2, False).tolist()) for _ in range(_GATES)],
    }
    return [Job(name, partial(_gates, pairs, settings)) for name, pairs in circuits.items()]


SUITES = [
    Suite(
        "chains",
        "chains of small contractions",
        lambda s: [Job(x.name, partial(_chain, x, s)) for x in read_table("chains") if s.ours],
        "of the limit, mean 0.6 and worst 0.35",
        races=False,
    ),
    Suite("gates", f"{_GATES} gates on {_QUBITS} qubits, against qsim", _circuits, "1.3"),
]
