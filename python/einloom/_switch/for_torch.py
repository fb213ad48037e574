"""Serves `torch.einsum` and `torch.tensordot`, on plain tensors on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from threading import get_ident
from typing import Any

import torch
from torch.backends import opt_einsum
from torch.utils.dlpack import to_dlpack

from .. import _einloom as native
from .. import _torch, _types
from .._arguments import Equation, Options, spell
from .._special_cases import tensordot_equation
from .._torch_fast import recorder
from .._torch_operator import records
from .._torch_watchers import are_plain, borrow
from .blas import Product
from .miniature import Layout
from .service import (
    VIEW,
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

#: Our derivatives are in Python and PyTorch's in C++. With fewer flops that decides the race,
#: unless it is a matrix product, for which PyTorch records a dozen operators.
_FEWEST_RECORDED_FLOPS = 2e6
_PROCESSOR = set(Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split())
#: MKL is a tenth ahead of us on Intel's processors, which are the ones that it is tuned for.
_HAS_TUNED_BLAS = torch.backends.mkl.is_available() and "GenuineIntel" in _PROCESSOR
#: Without AMX, we use the dot products of bfloat16 only in large products, and are level there.
_HAS_FASTER_BFLOAT16 = "avx512_bf16" in _PROCESSOR and "amx_bf16" not in _PROCESSOR


class _OnTorch(Service):
    """The last of a case's settings says whether autograd records the call."""

    library = "torch"

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._watched = self.hand_back("not plain tensors on the CPU, or a transform or autocast")
        self._only_a_view = self.hand_back(VIEW)

    def _serve(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], tensors: Any, *settings: Any
    ) -> Any:
        if torch.compiler.is_compiling() or get_ident() in WITH_OWNERS:
            return self.owner(*arguments, **keywords)
        if len(tensors) == 1 and type(settings[0]) is str:  # Borrowing it would take as long.
            term, _, output = settings[0].partition("->")
            if set(term) == set(output):
                return self._only_a_view(Request(arguments, keywords))
        arrays = borrow(tensors) if tensors and are_plain(tensors, may_be_on_gpu=False) else None
        if arrays is None:
            return self._watched(Request(arguments, keywords))
        detour = self.fast.call(arrays, None, (1, 0), (*settings, records(tensors)))
        return detour(Request(arguments, keywords, (tensors, arrays)))

    def dtype(self, case: Case) -> str:
        dtype, *others = {spec.dtype for spec in case.inputs}
        if others or not _types.is_inexact(dtype):
            raise Declined("integers, or several types")
        if dtype == "bfloat16" and _HAS_FASTER_BFLOAT16:
            raise Declined("bfloat16, for which PyTorch has this processor's dot products")
        return dtype

    def is_owner_as_fast(self, case: Case, product: Product) -> bool:
        is_long = product.m * product.n * product.k >= 1 << 26  # Handing back has a cost too.
        return _HAS_TUNED_BLAS and is_long and product.shortest >= 16

    def zeros(self, layout: Layout) -> Any:
        memory = torch.zeros(layout.reach, dtype=getattr(torch, layout.dtype), device="cpu")
        return memory.as_strided(layout.shape, layout.strides)

    def layout(self, result: Any) -> Layout:
        return Layout(_types.name_of(result.dtype), tuple(result.shape), result.stride())

    def answer(self, case: Case, kernel: native.Kernel, model: Any) -> Detour:
        shape, strides = kernel.output.shape, kernel.output.strides
        if case.settings[-1]:
            return self._recording(case, kernel)

        def run(request: Request) -> Any:
            tensors, arrays = request.operands
            result = tensors[0].new_empty_strided(shape, strides)  # The pool's cannot be resized.
            kernel.call(arrays, native.from_dlpack(to_dlpack(result)), (1, 0))
            return result

        return run

    def _recording(self, case: Case, kernel: native.Kernel) -> Detour:
        network, record = kernel.plan.network, recorder(kernel, case.inputs, "standard")
        has_sum = len(network.output) < len(network.extents)
        is_small = native.search(network, "float32", "greedy").flops < _FEWEST_RECORDED_FLOPS
        if is_small and not (record and has_sum):
            raise Declined("small, and recorded by autograd")
        if record:
            return lambda request: record(*request.operands)
        # Like PyTorch, it computes the axes in the order of memory, and then permutes them.
        output = network.output
        order = sorted(range(len(output)), key=lambda axis: -kernel.output.strides[axis])
        equation = spell(network.inputs, [output[axis] for axis in order])
        back = [order.index(axis) for axis in range(len(order))]

        def run(request: Request) -> Any:
            return _torch.einsum(equation, request.operands[0], Options()).permute(back)

        return run


class _Einsum(_OnTorch):
    function = "einsum"

    def serve(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        labels: Any
        if arguments and type(labels := arguments[0]) is str:
            tensors = arguments[1:]
            if len(tensors) == 1 and type(tensors[0]) in (list, tuple):
                tensors = tensors[0]
        else:
            tensors, labels = take_sublists(arguments)
        strategy = opt_einsum.strategy if len(tensors) > 2 and opt_einsum.enabled else None
        return self._serve(arguments, keywords, tensors, labels, keywords, strategy)

    def equation(self, case: Case) -> Equation:
        labels, keywords, *_ = case.settings
        if keywords:
            raise TypeError
        return equation_of(labels, case.inputs)

    def rehearse(self, case: Case, operands: Sequence[Any], out: Any) -> Any:
        labels, _, strategy, _ = case.settings
        result = self.owner(*with_labels(labels, operands))
        if strategy is None or not opt_einsum.is_available():
            return result
        # The layout depends on the path, and that on the real extents.
        equation = _torch.as_text(self.equation(case))
        search = opt_einsum.get_opt_einsum().contract_path
        path, _ = search(equation, *case.shapes, shapes=True, optimize=strategy)
        return torch.ops.aten.einsum(equation, operands, path=[i for step in path for i in step])


class _Tensordot(_OnTorch):
    function = "tensordot"

    def serve(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self._serve(arguments, keywords, arguments[:2], arguments[2:], keywords)

    def equation(self, case: Case) -> Equation:
        rest, keywords, _ = case.settings

        def of(a: Any, b: Any, dims: Any = 2, out: Any = None) -> str:
            return tensordot_equation(a, b, dims, _torch.cannot_broadcast)

        return of(*case.shapes, *rest, **keywords)


def services() -> list[Service]:
    return [_Einsum(torch.functional.einsum), _Tensordot(torch.functional.tensordot)]
