"""einsum as a PyTorch operator. Imported by the first call that is given a tensor.

`einloom::einsum` applies PyTorch's rules for types and autocast, and is made of calls to
`einloom::contract`, which does the work. The gradient of a contraction is another contraction, so
derivatives of every order follow.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from . import _einloom as native
from . import _kernels, _types
from ._arguments import ELLIPSIS, Equation, Options, Path, symbol
from ._call import Call
from ._frameworks import TORCH

Shapes = tuple[tuple[int, ...], ...]

_REMEMBERED = 1024
_END_OF_STEP = -1

# A schema has no lists of lists, so a path is flat, with `_END_OF_STEP` after each step.
_CHOICES = "Scalar alpha, str precision, str optimize, int[] path, int? memory_limit"
_LIBRARY = torch.library.Library("einloom", "DEF")
_LIBRARY.define(
    f"einsum(str equation, Tensor[] operands, ScalarType? dtype, str? order, {_CHOICES}) -> Tensor"
)
_LIBRARY.define(
    f"contract(str equation, Tensor[] operands, ScalarType dtype, {_CHOICES}) -> Tensor"
)


class _Choices(NamedTuple):
    alpha: complex
    precision: str
    optimize: str
    path: Sequence[int]
    memory_limit: int | None

    def search(self) -> str | Path:
        if self.optimize != "path":
            return self.optimize
        ends = [i for i, position in enumerate(self.path) if position == _END_OF_STEP]
        return tuple(tuple(self.path[a + 1 : b]) for a, b in zip([-1, *ends], ends, strict=False))

    def without_path(self, alpha: complex) -> _Choices:
        optimize = "auto" if self.optimize == "path" else self.optimize
        return _Choices(alpha, self.precision, optimize, [], self.memory_limit)


def _join(terms: Sequence[str], output: str) -> str:
    return f"{','.join(terms)}->{output}"


def _split(equation: str) -> tuple[list[str], str]:
    inputs, output = equation.split("->")
    return inputs.split(","), output


# einloom::contract. Its equation has an output and no ellipsis.


def _contract(equation: str, operands: Sequence[Any], dtype: Any, *rest: Any) -> Any:
    choices = _Choices(*rest)
    options = Options(
        _types.name_of(dtype),
        None,
        "unsafe",
        choices.search(),
        choices.precision,
        choices.memory_limit,
    )
    with torch.no_grad():
        call = Call("einsum", operands, None, may_be_lazy=True)
    return _kernels.contract(equation, call, options, choices.alpha)


def _contract_fake(equation: str, operands: Sequence[Any], dtype: Any, *_: Any) -> Any:
    terms, output = _split(equation)
    extents: dict[str, Any] = {}
    for term, operand in zip(terms, operands, strict=True):
        for label, extent in zip(term, operand.shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
    return operands[0].new_empty([extents[label] for label in output], dtype=dtype)


def _contract_batched(
    _: Any, axes: Sequence[Any], equation: str, operands: Sequence[Any], *rest: Any
) -> tuple[Any, int]:
    terms, output = _split(equation)
    batch = next(x for x in map(symbol, range(len(equation) + 1)) if x not in equation)
    terms = [
        term if axis is None else term[:axis] + batch + term[axis:]
        for term, axis in zip(terms, axes[1], strict=True)
    ]
    return torch.ops.einloom.contract(_join(terms, batch + output), operands, *rest), 0


def _gradient(ctx: Any, index: int, gradient: Any, saved: Sequence[Any]) -> Any:
    terms, output = _split(ctx.equation)
    term, (shape, dtype) = terms.pop(index), ctx.described[index]
    others = [operand.conj() for i, operand in enumerate(saved) if i != index]

    # Along a broadcast axis the gradient is summed, and along a label that nobody else has it is
    # constant. A repeated label is kept at its first axis.
    elsewhere = set(output).union(*terms)
    kept = [
        axis
        for axis, label in enumerate(term)
        if label in elsewhere and term.index(label) == axis and shape[axis] != 1
    ]
    equation = _join([output, *terms], "".join(term[axis] for axis in kept))
    choices = ctx.choices.without_path(ctx.choices.alpha.conjugate())
    result = _Contract.apply(equation, gradient.dtype, choices, gradient, *others)
    result = (result if dtype.is_complex else result.real).to(dtype)
    if len(kept) == len(term) and result.shape == shape:
        return result

    result = result[tuple(slice(None) if axis in kept else None for axis in range(len(term)))]
    result = result.expand(shape)

    def along(axis: int) -> Any:
        positions = torch.arange(shape[axis], device=result.device)
        return positions[(slice(None), *[None] * (len(term) - 1 - axis))]

    for axis, label in enumerate(term):
        if term.index(label) != axis:
            result = torch.where(along(axis) == along(term.index(label)), result, 0)
    return result


class _Contract(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(equation: str, dtype: Any, choices: _Choices, *operands: Any) -> Any:
        return torch.ops.einloom.contract.default(equation, operands, dtype, *choices)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.equation, ctx.dtype, ctx.choices, *operands = inputs
        ctx.described = [(operand.shape, operand.dtype) for operand in operands]
        ctx.save_for_forward(*operands)
        ctx.save_for_backward(*operands)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        gradients = [
            _gradient(ctx, index, gradient, saved) if is_needed else None
            for index, is_needed in enumerate(ctx.needs_input_grad[3:])
        ]
        return None, None, None, *gradients

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        saved = ctx.saved_tensors
        terms = [
            _Contract.apply(ctx.equation, ctx.dtype, ctx.choices, *saved[:i], each, *saved[i + 1 :])
            for i, each in enumerate(tangents[3:])
            if each is not None
        ]
        return functools.reduce(torch.add, terms)


# einloom::einsum


class _Analysis(NamedTuple):
    terms: list[str]
    output: str
    #: For each summed label, how many operands vary along it.
    sharers: list[int]


@functools.lru_cache(_REMEMBERED)
def _analyse(equation: str, shapes: Shapes) -> _Analysis:
    network = native.network(equation, shapes, may_sum_ellipsis=True)
    terms = ["".join(map(symbol, labels)) for labels in network.inputs]
    output = "".join(map(symbol, network.output))
    sharers: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label in {x for x, extent in zip(term, shape, strict=True) if extent != 1}:
            if label not in output:
                sharers[label] = sharers.get(label, 0) + 1
    return _Analysis(terms, output, list(sharers.values()))


@functools.lru_cache(_REMEMBERED)
def _pairs(equation: str, shapes: Shapes, dtype: str, optimize: str | Path) -> list[Any]:
    """The positions and the equation of each step of the path."""
    terms, output = _split(equation)
    steps = []
    for positions in native.search(native.network(equation, shapes), dtype, optimize, None).path:
        pair = [terms[position] for position in positions]
        terms = [term for position, term in enumerate(terms) if position not in positions]
        needed = set(output).union(*terms)
        kept = "".join(dict.fromkeys(label for label in "".join(pair) if label in needed))
        terms.append(kept if terms else output)
        steps.append((positions, _join(pair, terms[-1])))
    return steps


def _autocast(operands: Sequence[Any], analysis: _Analysis) -> Sequence[Any]:
    device = operands[0].device.type
    if device not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
        return operands
    # On the CPU, autocast reaches torch.einsum only through the matrix products inside it.
    if device == "cpu" and max(analysis.sharers, default=0) < 2:
        return operands
    low = torch.get_autocast_dtype(device)
    return [
        x.to(low) if x.is_floating_point() and x.dtype != torch.float64 else x for x in operands
    ]


def _promote(operands: Sequence[Any], analysis: _Analysis) -> Any:
    dtype = functools.reduce(torch.promote_types, {operand.dtype for operand in operands})
    # torch.sum widens integers, and torch.einsum uses it for a label that one operand has alone.
    is_exact = not (dtype.is_floating_point or dtype.is_complex)
    return torch.int64 if is_exact and 1 in analysis.sharers else dtype


def _einsum(
    equation: str, operands: Sequence[Any], dtype: Any, order: str | None, *rest: Any
) -> Any:
    choices = _Choices(*rest)
    shapes = tuple(tuple(operand.shape) for operand in operands)
    is_static = all(type(extent) is int for shape in shapes for extent in shape)
    analysis = _analyse(equation, shapes) if is_static else _analyse_open(equation, shapes)
    terms, output, _ = analysis

    is_plain = dtype is None and order is None and choices.alpha == 1
    if is_plain and len(terms) == 1 and len(set(terms[0])) == len(output):
        return TORCH.view(operands[0], [output.index(label) for label in terms[0]])
    if dtype is None:
        operands = _autocast(operands, analysis)
        dtype = _promote(operands, analysis)
    if order == "F" or (order == "A" and all(_reversed(x).is_contiguous() for x in operands)):
        return _reversed(_einsum(_join(terms, output[::-1]), operands, dtype, "C", *choices))

    equation = _join(terms, output)
    records = torch.is_grad_enabled() and any(operand.requires_grad for operand in operands)
    if not (records and is_static and len(operands) > 2 and choices.memory_limit is None):
        return _Contract.apply(equation, dtype, choices, *operands)
    # Pair by pair, so that the backward pass reuses the intermediates.
    rest_of = list(operands)
    for positions, step in _pairs(equation, shapes, _types.name_of(dtype), choices.search()):
        pair = [rest_of[position] for position in positions]
        rest_of = [x for position, x in enumerate(rest_of) if position not in positions]
        alpha = 1 if rest_of else choices.alpha
        rest_of.append(_Contract.apply(step, dtype, choices.without_path(alpha), *pair))
    return rest_of[0]


def _analyse_open(equation: str, shapes: Sequence[Sequence[Any]]) -> _Analysis:
    """For extents that torch.compile has left open. The kernel checks the real ones."""
    return _analyse(equation, tuple(tuple(1 if n == 1 else 2 for n in shape) for shape in shapes))


def _reversed(tensor: Any) -> Any:
    return tensor.permute(list(range(tensor.ndim))[::-1])


_LIBRARY.impl("einsum", _einsum, "CompositeImplicitAutograd")
_LIBRARY.impl("contract", _contract, "CompositeExplicitAutograd")
# The kernel reads lazily conjugated and negated tensors as they are, so they need no copy.
for _name in ("einsum", "contract"):
    for _key in ("Conjugate", "Negative"):
        _LIBRARY.impl(_name, torch.library.fallthrough_kernel, _key)
torch.library.register_fake("einloom::contract", _contract_fake, lib=_LIBRARY)
torch.library.register_vmap("einloom::contract", _contract_batched, lib=_LIBRARY)


# The way in. torch.compile traces these, so they call nothing native.


def should_record(operands: Sequence[Any]) -> bool:
    """Whether the call goes through the operator. Tensors mixed with other arrays need not."""
    tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
    return len(tensors) == len(operands) or any(tensor.requires_grad for tensor in tensors)


def _as_text(equation: Equation) -> str:
    if isinstance(equation, str):
        return equation
    inputs, output = equation
    labels = sorted({label for term in (*inputs, output or ()) for label in term} - {ELLIPSIS})
    spelling = {label: symbol(rank) for rank, label in enumerate(labels)}
    spelling[ELLIPSIS] = "..."
    terms = ["".join([spelling[label] for label in term]) for term in (*inputs, output or ())]
    return ",".join(terms[:-1]) if output is None else _join(terms[:-1], terms[-1])


def einsum(equation: Equation, operands: Sequence[Any], options: Options, alpha: Any) -> Any:
    tensors = [x if isinstance(x, torch.Tensor) else torch.tensor(x) for x in operands]
    dtype = None
    if options.dtype is not None:
        dtype = getattr(torch, options.dtype)
        if not torch.compiler.is_compiling():
            names = [_types.name_of(tensor.dtype) for tensor in tensors]
            _types.settle("einsum", names, None, options.dtype, options.casting)
    if hasattr(alpha, "item") and not isinstance(alpha, torch.Tensor):
        alpha = alpha.item()
    if not isinstance(alpha, (int, float, complex)):
        raise TypeError(f"einsum: alpha is a {type(alpha).__name__}, not a number")

    optimize, path = options.optimize, []
    if not isinstance(optimize, str):
        optimize, path = "path", [p for step in optimize for p in (*step, _END_OF_STEP)]
    # Transforms such as torch.func.grad must meet the autograd function outside the dispatcher.
    run = torch.ops.einloom.einsum if torch.compiler.is_compiling() else _einsum
    choices = (alpha, options.precision, optimize, path, options.memory_limit)
    return run(_as_text(equation), tensors, dtype, options.order, *choices)
