"""What a plan is made from, and its pickled form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import _arguments, _types
from . import _einloom as native
from ._arguments import Equation

Shape = tuple[int, ...]

# Raise it whenever `Recipe`, or the numbering of labels or of slices, changes its meaning. Every
# earlier format must still be read. Format 2 added `conj`.
_FORMAT = 2


def check_shapes(shapes: Iterable[Sequence[int]], planned: Sequence[Shape]) -> None:
    for index, (shape, wanted) in enumerate(zip(shapes, planned, strict=True)):
        if tuple(shape) != wanted:
            raise ValueError(
                f"plan: operand {index} has shape {tuple(shape)} but the plan is for {wanted}"
            )


class Recipe(NamedTuple):
    """With the path and the cuts, all that it takes to make the same plan again with no search."""

    equation: Equation
    shapes: tuple[Shape, ...]
    dtype: str
    device: str
    precision: str
    memory_limit: int | None
    #: Whether "..." may be missing from the output.
    torch_rules: bool
    conj: tuple[bool, ...] | None

    def check_shapes(self, shapes: Iterable[Sequence[int]]) -> None:
        check_shapes(shapes, self.shapes)

    def check(self, inputs: Sequence[native.Spec], out: native.Spec | None) -> None:
        self.check_shapes([spec.shape for spec in inputs])
        _types.settle("plan", inputs, out, self.dtype)

    def to_state(self, steps: native.NetworkPlan) -> dict[str, Any]:
        return {"format": _FORMAT, "path": steps.path, "cuts": steps.cuts, **self._asdict()}


def from_state(state: Any) -> tuple[Recipe, native.NetworkPlan]:
    """Anything that is wrong with it is a `ValueError`, now and not when the plan is first used."""
    if not isinstance(state, dict):
        raise ValueError(f"plan: this pickle is damaged: it holds a {type(state).__name__}")
    if type(version := state.get("format")) is not int or not 1 <= version <= _FORMAT:
        raise ValueError(
            f"plan: this pickle has format {version!r}, "
            f"but einloom {native.version} reads formats 1 to {_FORMAT}"
        )
    if version == 1:
        state = {**state, "conj": None}
    try:
        r = _checked(Recipe(*(state[field] for field in Recipe._fields)))
        network = native.network(r.equation, r.shapes, r.torch_rules)
        return r, native.rebuild(network, r.dtype, state["path"], state["cuts"], r.memory_limit)
    except KeyError as error:
        raise ValueError(f"plan: this pickle is damaged: it lacks {error}") from None
    except ValueError as error:
        raise ValueError(f"plan: this pickle is damaged: {error}") from None
    except (TypeError, IndexError, RuntimeError) as error:
        raise ValueError("plan: this pickle is damaged: a field has the wrong type") from error


def _checked(r: Recipe) -> Recipe:
    """Checks what making the plan again would not."""
    _arguments.options(None, None, "safe", True, r.precision, r.memory_limit)
    _arguments.flags(r.conj, len(r.shapes))
    native.Spec(r.dtype, (), r.device)
    hash(r)  # Nothing in it may be a list or an array.
    is_equation = isinstance(r.equation, str) or (
        type(r.equation) is tuple and len(r.equation) == 2
    )
    if not is_equation or any(type(each) is not tuple for each in (r.shapes, *r.shapes)):
        raise TypeError
    return r
