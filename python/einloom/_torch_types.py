"""The type of a result, as `torch.einsum` and `torch.tensordot` give it, under autocast too."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.backends import opt_einsum

from ._torch_step import REMEMBERED, Shapes, split


def _promote(dtypes: Iterable[Any]) -> Any:
    try:
        return functools.reduce(torch.promote_types, set(dtypes))
    except RuntimeError as error:
        raise TypeError(f"einsum: {error}; give a dtype") from None


def _autocast(dtypes: Iterable[Any], low: Any) -> Any:
    """The type of an operator that autocast runs in the type `low`."""
    return _promote(low if x.is_floating_point and x != torch.float64 else x for x in dtypes)


def _varying(equation: str, shapes: Shapes) -> tuple[list[set[str]], set[str]]:
    """The labels whose extent is not 1, of each operand; and the output's labels."""
    terms, output = split(equation)
    return [
        {label for label, extent in zip(term, shape, strict=True) if extent != 1}
        for term, shape in zip(terms, shapes, strict=True)
    ], set(output)


def _einsum_on_cpu(
    equation: str, shapes: Shapes, dtypes: Sequence[Any], low: Any, strategy: str | None
) -> Any:
    """Autocast reaches only the matrix products inside, so the type depends on PyTorch's path."""
    labels, output = _varying(equation, shapes)
    remaining = list(zip(labels, dtypes, strict=True))
    if strategy is not None and len(remaining) > 2:
        search = opt_einsum.get_opt_einsum().contract_path
        path = search(equation, *shapes, shapes=True, optimize=strategy)[0]
    else:
        path = [(0, 1), *[(0, n - 1) for n in range(len(remaining) - 1, 1, -1)]]
    for positions in path if len(remaining) > 1 else ():
        sets, types = zip(*[remaining[i] for i in positions], strict=True)
        remaining = [x for i, x in enumerate(remaining) if i not in positions]
        needed = output.union(*[others for others, _ in remaining])
        is_product = bool(set.intersection(*sets) - needed)
        dtype = _autocast(types, low) if is_product else _promote(types)
        remaining.append((set.union(*sets) & needed, dtype))
    return remaining[0][1]


@functools.lru_cache(REMEMBERED)
def _result_type(
    equation: str,
    shapes: Shapes,
    dtypes: tuple[Any, ...],
    is_tensordot: bool,
    autocast: tuple[str, Any, str | None] | None,
) -> Any:
    labels, output = _varying(equation, shapes)
    dtype = _promote(dtypes)
    if autocast is not None:
        device, low, strategy = autocast
        if not is_tensordot:
            on_cpu = device == "cpu"
            dtype = (
                _einsum_on_cpu(equation, shapes, dtypes, low, strategy)
                if on_cpu
                else _autocast(dtypes, low)
            )
        elif device == "cpu" and output & set.union(*labels):  # A single number is a dot product.
            dtype = _autocast(dtypes, low)
    if is_tensordot or dtype.is_floating_point or dtype.is_complex:
        return dtype
    # torch.sum widens integers, and torch.einsum uses it for a label that one operand has alone.
    if len(labels) == 1:
        return torch.int64 if set(split(equation)[0][0]) - output else dtype
    summed = set.union(*labels) - output
    return torch.int64 if any(sum(x in each for each in labels) == 1 for x in summed) else dtype


def result_type(equation: str, shapes: Shapes, operands: Sequence[Any], is_tensordot: bool) -> Any:
    """`equation` has an output and no ellipsis."""
    device = "cuda" if operands[0].is_cuda else "cpu"
    autocast = None
    if torch.is_autocast_enabled(device):
        searches = opt_einsum.enabled and opt_einsum.is_available()
        autocast = (
            device,
            torch.get_autocast_dtype(device),
            opt_einsum.strategy if searches else None,
        )
    dtypes = tuple([operand.dtype for operand in operands])
    return _result_type(equation, shapes, dtypes, is_tensordot, autocast)
