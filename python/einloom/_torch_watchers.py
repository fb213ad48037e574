"""Who is watching a call on tensors: autograd, transforms, tracers, modes and subclasses.

Our kernels read and write memory behind PyTorch's back, which is right only if nobody is. Every
watcher sets a key of PyTorch's dispatcher, on the thread or on a tensor. So instead of listing the
watchers that we know, we check that no key is set but those of an ordinary tensor.

These questions need private names of PyTorch's. If one is missing, the answer is
the one that leads to public functions alone.
"""

from __future__ import annotations

import enum
import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.overrides import has_torch_function
from torch.utils.dlpack import to_dlpack

from . import _einloom as native


def _keys(*names: str) -> int:
    try:
        sets = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names]
        return int(functools.reduce(operator.or_, [keys.raw_repr() for keys in sets]))
    except AttributeError:
        return 0


_PLAIN_CPU, _PLAIN_CUDA = (
    _keys(x, f"Autograd{x}", f"Autocast{x}", "ADInplaceOrView", "BackendSelect", "Conjugate")
    for x in ("CPU", "CUDA")
)
_ORDINARY = _PLAIN_CPU | _PLAIN_CUDA | _keys("Negative")
#: Those of `torch.func`, and of torch.compile around it.
_TRANSFORMS = _keys(
    *("FuncTorchDynamicLayerFrontMode", "FuncTorchDynamicLayerBackMode", "FuncTorchVmapMode"),
    *("FuncTorchBatched", "FuncTorchGradWrapper", "Meta", "Functionalize"),
    *("Python", "PythonTLSSnapshot", "PythonDispatcher"),
)
# Forward mode and `__torch_function__` are the two watchers that have no key, so they get these.
_FORWARD_MODE, _TORCH_FUNCTION = 1 << 64, 1 << 65
_UNKNOWN = -1


class Dispatch(enum.Enum):
    """How a contraction has to be run."""

    #: Nobody but reverse-mode autograd is watching: straight to the kernel.
    KERNEL = enum.auto()
    #: As an `autograd.Function`, which is all that `torch.func.grad` and `vjp` can differentiate.
    FUNCTION = enum.auto()
    #: As the operator `einloom::contract`, for watchers that need not know what it means.
    OPERATOR = enum.auto()
    #: As calls of `torch.einsum`, for those that must.
    TORCH = enum.auto()


def _watchers(tensors: Sequence[Any]) -> int:
    """The keys that are set, on the thread or on a tensor."""
    try:
        keys: int = torch._C._dispatch_tls_local_include_set().raw_repr()
        for tensor in tensors:
            if not isinstance(tensor, torch.Tensor):
                return _UNKNOWN
            keys |= torch._C._dispatch_keys(tensor).raw_repr()
        if forward_ad._current_level >= 0:
            keys |= _FORWARD_MODE
    except AttributeError:
        return _UNKNOWN
    return keys | _TORCH_FUNCTION if has_torch_function(tensors) else keys


def _transforms() -> set[str]:
    """The kinds of `torch.func` transform that the call is within."""
    return {level.key().name for level in torch._C._functorch.get_interpreter_stack() or ()}


def _redefines_operators(tensor: Any) -> bool:
    """Whether its subclass gives operators a meaning of its own, and so knows only PyTorch's."""
    kind = type(tensor)
    if kind is torch.Tensor or kind.__module__.startswith("torch._subclasses."):  # Or a fake one.
        return False
    function = kind.__torch_function__
    usual = (torch.Tensor.__torch_function__.__func__, torch.nn.Parameter.__torch_function__)
    return (
        getattr(function, "__func__", function) not in usual
        or kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    )


def dispatch(tensors: Sequence[Any]) -> Dispatch:
    keys = _watchers(tensors)
    if keys | _ORDINARY == _ORDINARY:
        return Dispatch.KERNEL
    try:
        if keys == _UNKNOWN or any(map(_redefines_operators, tensors)):
            return Dispatch.TORCH
        transforms = _transforms()
    except AttributeError:
        return Dispatch.TORCH
    is_reverse_only = "Grad" in transforms and transforms <= {"Grad", "Vmap"}
    if is_reverse_only and not keys & ~(_ORDINARY | _TRANSFORMS | _TORCH_FUNCTION):
        return Dispatch.FUNCTION
    return Dispatch.OPERATOR


def are_plain(tensors: Sequence[Any], may_be_on_gpu: bool = True) -> bool:
    """Whether they are dense, on one kind of device, outside autocast, and fit for `KERNEL`."""
    if torch.compiler.is_compiling():
        return False
    keys = _watchers(tensors)
    if keys | _PLAIN_CPU == _PLAIN_CPU:
        return not torch.is_autocast_enabled("cpu")
    is_on_gpu = may_be_on_gpu and keys | _PLAIN_CUDA == _PLAIN_CUDA
    return is_on_gpu and not torch.is_autocast_enabled("cuda")


def borrow(tensors: Sequence[Any]) -> tuple[native.Array, ...] | None:
    """Their memory, as it is for the current stream."""
    arrays = []
    try:
        for x in tensors:
            is_conj = x.is_conj()
            arrays.append(native.from_dlpack(to_dlpack(x.conj() if is_conj else x), is_conj))
    except (BufferError, RuntimeError, TypeError, ValueError):
        return None  # One is sparse, of a strange type or misaligned, or has no memory.
    return tuple(arrays)


def without_wrapping(tensor: Any) -> Any:
    """As a plain tensor, if all that its class does is to make results of that class too."""
    kind = type(tensor)
    function = getattr(kind.__torch_function__, "__func__", None)
    wraps = kind is not torch.Tensor and function is torch.Tensor.__torch_function__.__func__
    return (
        tensor.as_subclass(torch.Tensor) if wraps and not _redefines_operators(tensor) else tensor
    )


def beneath_autograd(tensors: Sequence[Any]) -> Any:
    """For the operator's autograd kernel: a type of context in which it reaches the next kernel.

    None if the derivatives have to be left to PyTorch's own operators. A formula in Python serves
    neither a level of `torch.func` nor forward mode over forward mode, where it would give zeros.
    """
    try:
        if _transforms() or any(_redefines_operators(x) or _is_dual(x) for x in tensors):
            return None
        return torch._C._AutoDispatchBelowAutograd
    except AttributeError:
        return None


def require(condition: Any, message: str) -> None:
    """Has a compiled graph check a condition on its extents. The kernel would refuse too."""
    if check := getattr(torch, "_check", None):
        check(condition, lambda: message)


def _is_dual(tensor: Any) -> bool:
    return forward_ad.unpack_dual(tensor, level=0).tangent is not None


def has_tangent(tensor: Any) -> bool:
    """Quick, but blind within a recorded graph, which enters forward mode without telling."""
    return getattr(forward_ad, "_current_level", 0) >= 0 and _is_dual(tensor)


def is_tracing() -> bool:
    """Whether a graph is being recorded. What it cannot see would become a constant in it."""
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
    is_jit = hasattr(torch.jit, "is_tracing") and torch.jit.is_tracing()
    return bool(is_jit or (tracer and tracer.get_proxy_mode() is not None))


def is_followed(tensor: Any) -> bool:
    """Whether anyone has to see what is done with this tensor. Modes that only look on need not."""
    if torch.compiler.is_compiling() or tensor.requires_grad or is_tracing():
        return True
    try:
        if torch._C._dispatch_keys(tensor).raw_repr() & ~_ORDINARY:
            return True
    except AttributeError:
        return True
    return _redefines_operators(tensor) or has_tangent(tensor)
