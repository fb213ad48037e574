"""`einsum`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import numpy as np

from . import _arguments, _call, _kernels, _types
from . import _einloom as native
from ._arguments import Equation, Options
from ._call import Call, refuse_units, settle
from ._frameworks import (
    DLPACK,
    TORCH,
    framework_of,
    result_framework,
    stands_in_for_tensor,
    view_places,
)

Order = Literal["C", "F", "A", "K"]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Precision = Literal["standard", "strict", "high", "low"]


class _Tree(Protocol):
    def get_path(self) -> Any: ...


Optimize = bool | str | Sequence[Any] | _Tree | None


def einsum(
    equation: Any,
    /,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Order | None = None,
    casting: Casting = "safe",
    optimize: Optimize = True,
    alpha: complex = 1,
    beta: complex = 0,
    precision: Precision = "standard",
    memory_limit: int | None = None,
    conj: Sequence[bool] | None = None,
) -> Any:
    """Evaluates an Einstein summation, as `numpy.einsum` and `torch.einsum` do.

    Args:
        equation: Such as ``"ij,jk->ik"``, with NumPy's whole grammar. A label is an ASCII letter
            or digit, or any other character above ASCII. The form
            ``einsum(a, [0, 1], b, [1, 2], [0, 2])`` works too.
        operands: Anything with DLPack or ``__array__``, of any strides, all on one device.
        out: Receives the result, and is returned. It may overlap the operands.
        dtype: The type to compute in. By default the promoted type of the operands and `out`.
        order: The layout of a new result. The default is "C", and "K" lets the planner choose.
        casting: Which conversions to `dtype` and into `out` are allowed.
        optimize: How the order of the steps is found. True searches in proportion to the work,
            and False goes from left to right. It may also be "greedy", "optimal", another of
            opt_einsum's names, a path from `einsum_path`, NumPy or opt_einsum, or a cotengra tree.
        alpha: Scales the result. If it is 0, the operands are not read. If it has an imaginary
            part, a new result is complex.
        beta: Adds this multiple of what `out` held. If it is 0, `out` is not read.
        precision: What float32 and complex64 products may give up for speed.
        memory_limit: Bytes for everything but the operands and the result. The work is sliced
            until it fits.
        conj: A flag for each operand, to use its complex conjugate. That costs no copy.

    Returns:
        A torch, CuPy or JAX array if an operand is one, and otherwise NumPy's. One operand with
        nothing to sum gives a view, unless `out`, `dtype`, `order`, `alpha` or `conj` is given.

    Raises:
        ValueError: The equation, a shape or an option makes no sense.
        TypeError: A type is not supported, or `casting` forbids a conversion.
        MemoryError: The work needs more memory than there is.
    """
    if operands:
        settings = (equation, conj, dtype, order, casting, optimize, precision, memory_limit)
        if type(operands[0]) is np.ndarray:
            result = _FAST.call(operands, out, (alpha, beta), (settings,))
        else:
            result = _call.on_tensors(_FAST, operands, out, (alpha, beta), (settings,))
        if result is not None:
            return result(operands) if callable(result) else result
    options = _arguments.options(dtype, order, casting, optimize, precision, memory_limit)
    return _einsum(*_arguments.split(equation, operands), out, options, alpha, beta, conj)


def _may_be_view(count: int, out: Any, options: Options, alpha: Any, beta: Any) -> bool:
    asks_for_work = out is not None or options.dtype or options.order or options.conj
    return count == 1 and not asks_for_work and alpha == 1 and beta == 0


def _learn(signature: bytes, scalars: Any, settings: Any, is_recorded: bool | None = None) -> Any:
    """A kernel, a function of the operands, or None. `is_recorded` is given for tensors."""
    (equation, conj, *choices), (alpha, beta) = settings, scalars
    if not isinstance(equation, str):
        return None
    inputs, out = native.read_signature(signature)
    options = _arguments.options(*choices)._replace(conj=_arguments.flags(conj, len(inputs)))
    is_torch = is_recorded is not None
    if _may_be_view(len(inputs), out, options, alpha, beta):
        network = native.network(equation, [inputs[0].shape], is_torch or options.sums_ellipsis)
        if (places := view_places(network)) is not None:
            view: Any = TORCH.view if is_torch else native.view
            return lambda operands, *_: view(operands[0], places)
    if is_torch:
        from . import _torch_fast

        return _torch_fast.learn(equation, signature, options, alpha, beta, bool(is_recorded))
    dtype = settle("einsum", inputs, out, options.dtype, options.casting, [alpha], beta)
    return _kernels.make(equation, signature, options._replace(dtype=dtype))


_FAST = native.FastPath(_learn)


def _einsum(
    equation: Equation,
    operands: Sequence[Any],
    out: Any,
    options: Options,
    alpha: Any,
    beta: Any,
    conj: Any,
) -> Any:
    first = operands[0]
    is_list = len(operands) == 1 and isinstance(first, (list, tuple)) and len(first) > 0
    if is_list and (framework_of(first[0]) is TORCH or stands_in_for_tensor(first[0])):
        operands = tuple(first)  # PyTorch's form: einsum(equation, [a, b]).
        _arguments.check_count(len(operands))
    if conj is not None:
        options = options._replace(conj=_arguments.flags(conj, len(operands)))
    are_tensors = all(framework_of(operand) is TORCH for operand in operands)
    if not are_tensors:
        refuse_units("einsum", operands, out)
        if any(stands_in_for_tensor(operand) for operand in operands):
            from . import _torch

            return _torch.hand_over_einsum(einsum, equation, operands, out, options, alpha, beta)

    is_torch = are_tensors or result_framework(operands) is TORCH
    if is_torch and out is None and beta == 0:
        from . import _torch

        if are_tensors or _torch.should_record(operands):
            return _torch.einsum(equation, operands, options, alpha)

    if _may_be_view(len(operands), out, options, alpha, beta):
        framework = framework_of(first)
        if framework is not DLPACK:
            if isinstance(first, np.ndarray):
                _types.name_of(first.dtype, "einsum: operand 0: ")
                shape = first.shape
            else:
                shape = Call("einsum", operands, None).inputs[0].shape
            places = view_places(native.network(equation, [shape], options.sums_ellipsis))
            if places is not None:
                return framework.view(first, places)

    call = Call("einsum", operands, out, may_be_lazy=True)
    return _kernels.contract(equation, call, options, alpha, beta, is_torch)
