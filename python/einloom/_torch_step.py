"""A contraction of tensors as a value, and the contractions that follow from one.

Its equation has an output and no ellipsis. A gradient is another contraction, and so is a batch of
contractions, so derivatives of every order follow.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _einloom as native
from . import _types
from ._arguments import Options, Path, symbol

Shapes = tuple[tuple[int, ...], ...]

REMEMBERED = 1024
# A schema has no lists of lists, so a path is flat, with this after each step.
_END_OF_STEP = -1


def join(terms: Sequence[str], output: str) -> str:
    return f"{','.join(terms)}->{output}"


def split(equation: str) -> tuple[list[str], str]:
    inputs, output = equation.split("->")
    return inputs.split(","), output


def flatten(optimize: str | Path) -> tuple[str, list[int]]:
    if isinstance(optimize, str):
        return optimize, []
    return "path", [position for step in optimize for position in (*step, _END_OF_STEP)]


def unflatten(optimize: str, path: Sequence[int]) -> str | Path:
    if optimize != "path":
        return optimize
    ends = [i for i, position in enumerate(path) if position == _END_OF_STEP]
    return tuple(tuple(path[a + 1 : b]) for a, b in zip([-1, *ends], ends, strict=False))


# Compared by identity, which is quick. Not a tuple, which PyTorch's transforms would take apart.
@dataclass(frozen=True, eq=False)
class Step:
    """Everything about a contraction but its operands. Get one from `step`."""

    equation: str
    dtype: Any
    alpha: complex
    options: Options

    def arguments(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        """In the order of the operator's schema."""
        o = self.options
        choices = (o.precision, *flatten(o.optimize), o.memory_limit)
        return self.equation, operands, self.dtype, self.alpha, *choices

    def derived(self, equation: str, alpha: complex) -> Step:
        """Another contraction with the same choices, less any path."""
        o = self.options
        optimize = o.optimize if isinstance(o.optimize, str) else "auto"
        return step(equation, self.dtype, alpha, o.precision, optimize, o.memory_limit)


@functools.lru_cache(REMEMBERED)
def step(
    equation: str,
    dtype: Any,
    alpha: complex,
    precision: str,
    optimize: str | Path,
    memory_limit: int | None,
) -> Step:
    options = Options(_types.name_of(dtype), None, "unsafe", optimize, precision, memory_limit)
    return Step(equation, dtype, alpha, options)


def from_arguments(equation: str, _: Any, dtype: Any, alpha: complex, *choices: Any) -> Step:
    """The inverse of `Step.arguments`."""
    precision, optimize, path, memory_limit = choices
    return step(equation, dtype, alpha, precision, unflatten(optimize, path), memory_limit)


def is_one(extent: Any) -> bool:
    """A compiler may leave an extent open, and asking whether that is 1 could fail or fix it."""
    return type(extent) is int and extent == 1


def are_static(shapes: Sequence[Sequence[Any]]) -> bool:
    return all(type(extent) is int for shape in shapes for extent in shape)


def stand_ins(shapes: Sequence[Sequence[Any]]) -> Shapes:
    """The shapes themselves, or if any extent is open, ones that broadcast as they do."""
    if are_static(shapes):
        return tuple([tuple(shape) for shape in shapes])
    return tuple(tuple(1 if is_one(extent) else 2 for extent in shape) for shape in shapes)


@functools.lru_cache(REMEMBERED)
def pairs(whole: Step, shapes: Shapes) -> list[tuple[list[int], Step]]:
    """The positions and the contraction of each step of the path."""
    terms, output = split(whole.equation)
    network = native.network(whole.equation, shapes)
    steps = []
    plan = native.search(network, _types.name_of(whole.dtype), whole.options.optimize, None)
    for positions in plan.path:
        pair = [terms[position] for position in positions]
        terms = [term for position, term in enumerate(terms) if position not in positions]
        needed = set(output).union(*terms)
        kept = "".join(dict.fromkeys(label for label in "".join(pair) if label in needed))
        labels, alpha = (kept, 1) if terms else (output, whole.alpha)
        steps.append((positions, whole.derived(join(pair, labels), alpha)))
        terms.append(labels)
    return steps


def by_pairs(whole: Step, operands: Sequence[Any], shapes: Shapes, run: Callable[..., Any]) -> Any:
    """Calls `run(step, *operands)` for each step of the path, and gives the last result."""
    remaining = list(operands)
    for positions, part in pairs(whole, shapes):
        result = run(part, *[remaining[position] for position in positions])
        remaining = [x for position, x in enumerate(remaining) if position not in positions]
        remaining.append(result)
    return remaining[0]


def batched(what: Step, axes: Sequence[int | None]) -> Step:
    """The batch is one more label: first in the result, and at `axes` in the operands."""
    terms, output = split(what.equation)
    batch = next(x for x in map(symbol, range(len(what.equation))) if x not in what.equation)
    terms = [
        term if axis is None else term[:axis] + batch + term[axis:]
        for term, axis in zip(terms, axes, strict=True)
    ]
    return from_arguments(join(terms, batch + output), *what.arguments(())[1:])


class Derivative(NamedTuple):
    """The gradient for one operand, which is contracted from the result's and the others."""

    step: Step
    #: The axes that the contraction lacks, along which the gradient is constant.
    missing: list[int]
    #: The pairs of axes that have one label.
    diagonals: list[tuple[int, int]]


@functools.lru_cache(REMEMBERED)
def derivative(what: Step, operand: int, is_broadcast: tuple[bool, ...]) -> Derivative:
    terms, output = split(what.equation)
    term = terms.pop(operand)
    elsewhere = set(output).union(*terms)
    first = [term.index(label) for label in term]
    kept = [
        axis
        for axis, label in enumerate(term)
        if label in elsewhere and first[axis] == axis and not is_broadcast[axis]
    ]
    equation = join([output, *terms], "".join(term[axis] for axis in kept))
    return Derivative(
        what.derived(equation, what.alpha.conjugate()),
        [axis for axis in range(len(term)) if axis not in kept],
        [(axis, other) for axis, other in enumerate(first) if axis != other],
    )
