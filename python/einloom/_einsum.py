"""`einsum`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from . import _arguments, _kernels, _types, _units
from . import _einloom as native
from ._arguments import Equation, Options
from ._call import Call, refuse_units
from ._einloom import signature
from ._frameworks import (
    DLPACK,
    TORCH,
    framework_of,
    result_framework,
    stands_in_for_tensor,
    view_places,
)
from ._kernels import FEW_OPERANDS

Order = Literal["C", "F", "A", "K"]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Precision = Literal["standard", "strict", "high", "low"]
Optimize = bool | str | Sequence[Any] | None

_Shortcut = Callable[[tuple[Any, ...], Any, Any, Any], Any]
_REAL_NUMBERS = frozenset({int, float})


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
            and False goes from left to right. It may also be "greedy", "optimal", or a path from
            `einsum_path`, NumPy or opt_einsum.
        alpha: Scales the result. If it is 0, the operands are not read. If it has an imaginary
            part, a new result is complex.
        beta: Adds this multiple of what `out` held. If it is 0, `out` is not read.
        precision: What float32 and complex64 products may give up for speed.
        memory_limit: Bytes for everything but the operands and the result. The work is sliced
            until it fits.

    Returns:
        A torch, CuPy or JAX array if an operand is one, and otherwise NumPy's. One operand with
        nothing to sum gives a view, unless `out`, `dtype`, `order` or `alpha` is given.

    Raises:
        ValueError: The equation, a shape or an option makes no sense.
        TypeError: A type is not supported, or `casting` forbids a conversion.
        MemoryError: The work needs more memory than there is.
    """
    # A repeated call on NumPy arrays is one look-up and one native call.
    if operands and type(operands[0]) is np.ndarray and (key := signature(operands, out)):
        is_complex = False
        if type(alpha) not in _REAL_NUMBERS or type(beta) not in _REAL_NUMBERS:
            _units.refuse("einsum: beta", beta)
            is_complex = _types.has_imaginary_part("einsum: alpha", alpha)
        try:
            shortcut = _SHORTCUTS[len(operands) > FEW_OPERANDS](
                equation, key, is_complex, dtype, order, casting, optimize, precision, memory_limit
            )
        except TypeError:  # An argument cannot be hashed, or is wrong and will be refused below.
            shortcut = None
        if shortcut:
            return shortcut(operands, out, alpha, beta)
    options = _arguments.options(dtype, order, casting, optimize, precision, memory_limit)
    return _einsum(*_arguments.split(equation, operands), out, options, alpha, beta)


def _may_be_view(operands: Sequence[Any], out: Any, options: Options) -> bool:
    return len(operands) == 1 and out is None and options.dtype is None and options.order is None


def _shortcut(equation: Any, key: bytes, is_complex: bool, *choices: Any) -> _Shortcut | None:
    """All of `einsum` for arrays with this signature, and an alpha that is complex or is not."""
    if not isinstance(equation, str):
        return None
    options = _arguments.options(*choices)
    inputs, out = native.read_signature(key)
    dtypes = [spec.dtype for spec in inputs]
    out_dtype = out.dtype if out else None
    dtype = _types.settle("einsum", dtypes, out_dtype, options.dtype, options.casting, is_complex)
    if _may_be_view(inputs, out, options):
        places = view_places(native.network(equation, [inputs[0].shape], options.sums_ellipsis))
        if places is not None:

            def view(operands: tuple[Any, ...], _: None, alpha: Any, beta: Any) -> Any:
                if alpha == 1 and beta == 0:
                    return native.view(operands[0], places)
                return _einsum(equation, operands, None, options, alpha, beta)

            return view
    return _kernels.make(equation, key, Options(dtype, *options[1:])).einsum


_SHORTCUTS = _kernels.remembered(_shortcut)


def _einsum(
    equation: Equation, operands: Sequence[Any], out: Any, options: Options, alpha: Any, beta: Any
) -> Any:
    first = operands[0]
    is_list = len(operands) == 1 and isinstance(first, (list, tuple)) and len(first) > 0
    if is_list and (framework_of(first[0]) is TORCH or stands_in_for_tensor(first[0])):
        operands = tuple(first)  # PyTorch's form: einsum(equation, [a, b]).
        _arguments.check_count(len(operands))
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

    if _may_be_view(operands, out, options) and alpha == 1 and beta == 0:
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
