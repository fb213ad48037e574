"""Serves `numpy.einsum` and `numpy.tensordot`.

They are diverted behind NumPy's dispatcher, so arrays with an `__array_function__` never get here.
"""

from __future__ import annotations

from collections.abc import Sequence
from threading import get_ident
from typing import Any

import numpy as np

from .. import _einloom as native
from .. import _types
from .._arguments import Equation, Path
from .._special_cases import tensordot_equation
from .blas import Product
from .miniature import Layout
from .service import (
    WITH_OWNERS,
    Case,
    Declined,
    Detour,
    Request,
    Service,
    equation_of,
    take_sublists,
    with_labels,
)

_CONVERTIBLE = (list, tuple, bool, int, float, complex, np.number, np.bool_)


class OnNumPy(Service):
    """A function of NumPy arrays."""

    def zeros(self, layout: Layout) -> Any:
        if layout.dtype in _types.SMALL_FLOATS[1:]:
            raise Declined("a type that is not NumPy's own")
        memory = np.zeros(layout.reach, layout.dtype)
        strides = [stride * memory.itemsize for stride in layout.strides]
        return np.ndarray(layout.shape, memory.dtype, memory, strides=strides)

    def layout(self, result: Any) -> Layout:
        strides = tuple(stride // result.itemsize for stride in result.strides)
        return Layout(result.dtype.name, result.shape, strides)

    def answer(self, case: Case, kernel: native.Kernel, model: Any) -> native.Routine | Detour:
        if case.out is None and type(model) is np.ndarray and model.ndim == 0:
            return lambda request: np.asarray(kernel.call(request.operands, None, request.scalars))
        return kernel

    def view(self, places: list[int]) -> Detour:
        return lambda request: native.view(request.operands[0], places)


def _as_arrays(operands: Sequence[Any]) -> list[Any] | None:
    """With numbers and lists converted as the owner would. None if that changes nothing."""
    if not any(isinstance(x, _CONVERTIBLE) for x in operands):
        return None
    try:
        return [np.asarray(x) if isinstance(x, _CONVERTIBLE) else x for x in operands]
    except (TypeError, ValueError):
        return None


def _traps_errors() -> bool:
    """Whether the program wants an exception from the overflows that NumPy's products detect."""
    return "raise" in np.geterr().values()


def _optimizes(options: dict[str, Any]) -> bool:
    """Whether einsum goes pair by pair, through BLAS."""
    return options.get("optimize", False) is not False


def _is_level_with_openblas(product: Product) -> bool:
    """On smaller products einloom gains, by not faulting in fresh pages for the result."""
    return product.shortest >= 1024


class _Einsum(OnNumPy):
    library, function = "numpy", "einsum"
    trusted = 16384

    def serve(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if WITH_OWNERS and get_ident() in WITH_OWNERS:
            return self.owner(*arguments, **keywords)
        labels: Any
        if arguments and isinstance(labels := arguments[0], (str, bytes)):
            operands = arguments[1:]
        else:
            operands, labels = take_sublists(arguments)
        out, options = None, keywords
        if keywords:
            options = keywords.copy()
            out = options.pop("out", None)
            if _optimizes(options) and _traps_errors():
                return self.hand_back("np.errstate raises")(Request(arguments, keywords))
        result = self.fast.call(operands, out, (1, 0), (labels, options))
        return result(Request(arguments, keywords, operands, out)) if callable(result) else result

    def adopt(self, request: Request) -> Any:
        arguments, arrays = list(request.arguments), _as_arrays(request.operands)
        if arrays is None:
            return self.unusual(request)
        has_text = isinstance(arguments[0], (str, bytes))
        arguments[slice(1, None) if has_text else slice(0, 2 * len(arrays), 2)] = arrays
        return self.serve(tuple(arguments), request.keywords)

    def equation(self, case: Case) -> Equation:
        return equation_of(case.settings[0], case.inputs)

    def dtype(self, case: Case) -> str:
        options = case.settings[1]
        asked = None if options.get("dtype") is None else _types.name_of(options["dtype"])
        dtype = _types.settle(self.function, case.inputs, case.out, asked)
        # Step by step, NumPy widens late, and integers may have wrapped by then.
        if _optimizes(options) and any(
            x.dtype != dtype and not _types.is_inexact(x.dtype) for x in case.inputs
        ):
            raise Declined("optimize, on integers that are to be widened")
        return dtype

    def optimize(self, case: Case) -> str | Path:
        """A path that the program gives may have taken hours to find."""
        given = case.settings[1].get("optimize")
        is_path = isinstance(given, (list, tuple)) and given[0] == "einsum_path"
        return tuple(map(tuple, given[1:])) if is_path else "auto"

    def is_owner_as_fast(self, case: Case, product: Product) -> bool:
        return _optimizes(case.settings[1]) and _is_level_with_openblas(product)

    def rehearse(self, case: Case, operands: Sequence[Any], out: Any) -> Any:
        labels, options = case.settings
        if len(operands) > 2 and _optimizes(options):
            shells = [np.broadcast_to(0.0, shape) for shape in case.shapes]
            path, _ = np.einsum_path(*with_labels(labels, shells), optimize=options["optimize"])
            options = {**options, "optimize": path}
        model = self.owner(*with_labels(labels, operands), out=out, **options)
        # Its layout can follow the strides of an empty axis, which a signature leaves out.
        if model.ndim > 1 and model.size > 1 and any(0 in shape for shape in case.shapes):
            raise Declined("an empty sum")
        return model


class _Tensordot(OnNumPy):
    library, function = "numpy", "tensordot"

    def serve(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if WITH_OWNERS and get_ident() in WITH_OWNERS:
            return self.owner(*arguments, **keywords)
        if _traps_errors():
            return self.hand_back("np.errstate raises")(Request(arguments, keywords))
        result = self.fast.call(arguments[:2], None, (1, 0), (arguments[2:], keywords))
        return result(Request(arguments, keywords, arguments[:2])) if callable(result) else result

    def adopt(self, request: Request) -> Any:
        try:
            a, b, axes = _tensordot_arguments(*request.arguments, **request.keywords)
        except TypeError:
            return self.unusual(request)
        plain = (*(_as_arrays((a, b)) or (a, b)), _as_lists(axes))
        result = self.fast.call(plain[:2], None, (1, 0), (plain[2:], {}))
        if not callable(result):
            return result
        detour = self.unusual if result == self.adopt else result
        return detour(request._replace(operands=plain[:2]))

    def equation(self, case: Case) -> Equation:
        rest, keywords = case.settings
        return tensordot_equation(*_tensordot_arguments(*case.shapes, *rest, **keywords))

    def is_owner_as_fast(self, case: Case, product: Product) -> bool:
        return _is_level_with_openblas(product)


def _tensordot_arguments(a: Any, b: Any, axes: Any = 2) -> tuple[Any, Any, Any]:
    return a, b, axes


def _as_lists(axes: Any) -> Any:
    if type(axes) is np.ndarray:
        return axes.tolist()
    return [_as_lists(x) for x in axes] if type(axes) in (list, tuple, range) else axes


def services() -> list[Service]:
    functions: list[Any] = [np.einsum, np.tensordot]
    return [_Einsum(functions[0]._implementation), _Tensordot(functions[1]._implementation)]
