"""`tensordot` and `transpose`: two functions of NumPy's that are special cases of `einsum`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _arguments, _torch_loader, _units
from . import _einloom as native
from ._arguments import Options
from ._block_sparse import BlockSparse
from ._call import Call, refuse_units
from ._einsum import einsum, learn_contraction
from ._frameworks import DLPACK, TORCH, framework_of, result_framework, stands_in_for_tensor
from ._symmetric import Symmetric


def _with_shape(operation: str, array: Any) -> tuple[Any, tuple[int, ...]]:
    if not isinstance(array, (BlockSparse, Symmetric)):
        array = framework_of(array).adopt(array)
    if hasattr(array, "shape"):
        return array, tuple(array.shape)
    return array, Call(operation, [array], None).inputs[0].shape


def _axes(operation: str, axes: Any, rank: int) -> list[int]:
    listed = list(axes) if _arguments.is_list(axes) else [axes]
    for axis in listed:
        if not hasattr(axis, "__index__"):
            raise TypeError(f"{operation}: the axis {axis!r} is not an integer")
        if not -rank <= axis < rank:
            raise ValueError(f"{operation}: there is no axis {axis} in an array of rank {rank}")
    found = [int(axis) % rank for axis in listed]
    if len(set(found)) != len(found):
        raise ValueError(f"{operation}: the axes {tuple(listed)} name one axis twice")
    return found


def _paired_axes(axes: Any, a_rank: int, b_rank: int) -> tuple[list[int], list[int]]:
    if framework_of(axes) is TORCH:
        axes = axes.item() if axes.numel() == 1 else axes.tolist()
    if _arguments.is_list(axes):
        pair = list(axes)
    else:
        count = _arguments.integer(axes, "tensordot: axes", min(a_rank, b_rank) + 1)
        pair = [range(-count, 0), range(count)]
    if len(pair) != 2:
        raise ValueError(f"tensordot: axes is {axes!r}, not a number or a pair")
    return _axes("tensordot", pair[0], a_rank), _axes("tensordot", pair[1], b_rank)


def tensordot_equation(
    a_shape: Sequence[int],
    b_shape: Sequence[int],
    axes: Any,
    differ: Callable[[int, int], bool] = operator.ne,
) -> str:
    """`differ` says whether two extents cannot be paired."""
    a_axes, b_axes = _paired_axes(axes, len(a_shape), len(b_shape))
    if len(a_axes) != len(b_axes) or any(
        differ(a_shape[i], b_shape[j]) for i, j in zip(a_axes, b_axes, strict=True)
    ):
        raise ValueError(
            f"tensordot: the axes {tuple(a_axes)} of shape {a_shape} do not match "
            f"the axes {tuple(b_axes)} of shape {b_shape}"
        )
    left = [_arguments.symbol(axis) for axis in range(len(a_shape))]
    right = [_arguments.symbol(len(a_shape) + axis) for axis in range(len(b_shape))]
    for a_axis, b_axis in zip(a_axes, b_axes, strict=True):
        right[b_axis] = left[a_axis]
    kept = [x for x in left if x not in right] + [x for x in right if x not in left]
    return f"{''.join(left)},{''.join(right)}->{''.join(kept)}"


def _learn(inputs: Any, out: Any, scalars: Any, axes: Any, is_recorded: Any = None) -> Any:
    try:
        equation = tensordot_equation(inputs[0].shape, inputs[1].shape, axes)
    except ValueError:  # Tensors may yet broadcast.
        return None
    if equation.endswith("->"):  # The result is an array, where einsum's is a scalar.
        return None
    return learn_contraction(equation, inputs, out, Options(), scalars, is_recorded)


_FAST = native.FastPath(_learn)


def tensordot(
    a: Any, b: Any, axes: int | Sequence[Any] = 2, *, dims: Any = None, out: Any = None
) -> Any:
    """Sums the product of two arrays over pairs of axes, as NumPy's and PyTorch's do.

    Args:
        a: The first array.
        b: The second array.
        axes: A number `n`, to pair the last `n` axes of `a` with the first `n` of `b`; or the
            axes of `a` and those of `b`. Between tensors, an extent of 1 is broadcast.
        dims: PyTorch's name for `axes`.
        out: Receives the result, and is returned. An empty tensor is first resized.

    Returns:
        An array with the other axes of `a`, and then those of `b`.
    """
    if dims is not None:
        if type(axes) is not int or axes != 2:
            raise TypeError("tensordot: give axes or dims, not both")
        axes = dims
    if type(a) is np.ndarray:
        result = _FAST.call((a, b), out, (1, 0), (axes,))
    else:
        result = _torch_loader.attempt(_FAST, (a, b), out, (1, 0), (axes,))
    if result is not None:
        return result
    refuse_units("tensordot", (a, b), out)
    is_stand_in = stands_in_for_tensor(a) or stands_in_for_tensor(b)
    is_torch = is_stand_in or result_framework((a, b)) is TORCH
    if is_torch:
        from . import _torch
    if is_stand_in:
        return _torch.hand_over(tensordot, (a, b), {"dims": axes, "out": out})
    (a, a_shape), (b, b_shape) = _with_shape("tensordot", a), _with_shape("tensordot", b)
    differ = _torch.cannot_broadcast if is_torch else operator.ne
    equation = tensordot_equation(a_shape, b_shape, axes, differ)

    if is_torch and out is None and _torch.should_record((a, b)):
        return _torch.einsum(equation, (a, b), Options(), is_tensordot=True)
    if framework_of(out) is TORCH and out.numel() == 0:
        inputs, kept = equation.replace(",", "").split("->")
        extents = dict(zip(inputs, a_shape + b_shape, strict=True))
        out.resize_([extents[label] for label in kept])
    result = einsum(equation, a, b, out=out)
    return np.asarray(result) if isinstance(result, np.generic) else result


def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    """A view of `a` with its axes in the given order, or reversed.

    For a copy at the speed of memory, use ``einsum("ij->ji", a, order="C")``.
    """
    if isinstance(a, Symmetric):
        a = a.array
    if stands_in_for_tensor(a):
        from . import _torch

        return _torch.hand_over(transpose, (a, axes), {}, is_in_torch=False)
    if framework_of(a) is not TORCH and _units.unit_of(a) is not None:
        if isinstance(a, (list, tuple)):
            _units.refuse("transpose: the array", a)
        return np.transpose(a, axes)  # Its owner keeps the unit.
    a, shape = _with_shape("transpose", a)
    rank = len(shape)
    order = _axes("transpose", range(rank)[::-1] if axes is None else axes, rank)
    if len(order) != rank:
        raise ValueError(f"transpose: {len(order)} axes were given for shape {shape}")
    if isinstance(a, BlockSparse):
        return a._transposed(order)
    framework = framework_of(a)
    if framework is DLPACK:
        return np.from_dlpack(a).transpose(order)
    return a.permute(order) if framework is TORCH else a.transpose(order)
