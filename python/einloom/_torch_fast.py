"""The fast path for plain tensors: those on the CPU that nobody but autograd is watching."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from . import _einloom as native
from . import _kernels, _torch
from ._arguments import Options
from ._torch_operator import Direct, records
from ._torch_step import step
from ._torch_watchers import are_plain


def borrow(operands: Sequence[Any]) -> tuple[native.Array, ...] | None:
    """Their memory, if they are all plain tensors."""
    if not are_plain(operands):
        return None
    try:
        return tuple(
            [
                native.from_dlpack(to_dlpack(x.conj()), True)
                if x.is_conj()
                else native.from_dlpack(to_dlpack(x))
                for x in operands
            ]
        )
    except (BufferError, TypeError, ValueError):  # Of a strange type, misaligned or with no memory.
        return None


def attempt(
    fast: native.FastPath, operands: Sequence[Any], scalars: Any, settings: tuple[Any, ...]
) -> Any:
    """As `fast.call`. One more setting says whether autograd records the call."""
    arrays = borrow(operands)
    if arrays is None:
        return None
    result = fast.call(arrays, None, scalars, (*settings, records(operands)))
    return from_dlpack(result.to_dlpack()) if type(result) is native.Array else result


def learn(
    equation: str, signature: bytes, options: Options, alpha: Any, beta: Any, is_recorded: bool
) -> Any:
    """A kernel or a function of the tensors. None if PyTorch's rules for types come into it."""
    inputs, _ = native.read_signature(signature)
    dtype = inputs[0].dtype
    is_inexact = native.kinds[dtype] >= native.kinds["float32"]
    is_of_one_type = all(spec.dtype == dtype for spec in inputs) and alpha.imag == 0
    if not (is_inexact and is_of_one_type) or options.dtype or options.order or beta != 0:
        return None
    if not is_recorded:
        return _kernels.make(equation, signature, options._replace(dtype=dtype), torch_rules=True)
    if len(inputs) > 2 or alpha != 1 or options.conj:
        return None
    explicit, _ = _torch.analyse(equation, tuple(spec.shape for spec in inputs))
    choices = (options.precision, options.optimize, options.memory_limit)
    return partial(Direct.apply, step(explicit, getattr(torch, dtype), 1, *choices))
