"""Who is watching a call on tensors: autograd, transforms, tracers, modes and subclasses.

Our kernels read and write memory behind PyTorch's back, which is right only if nobody is. Every
watcher sets a key of PyTorch's dispatcher, on the thread or on a tensor. So instead of listing the
watchers that we know, we check that no key is set but those of an ordinary tensor.

These are the only questions that need private names of PyTorch's. If one is missing, the answer is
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

_PLAIN_KEYS = ("CPU", "AutogradCPU", "AutocastCPU", "ADInplaceOrView", "BackendSelect", "Conjugate")
_ORDINARY_KEYS = (*_PLAIN_KEYS, "CUDA", "AutogradCUDA", "AutocastCUDA", "Negative")
#: Those of `torch.func`, and of torch.compile around it.
_TRANSFORM_KEYS = (
    *("FuncTorchDynamicLayerFrontMode", "FuncTorchDynamicLayerBackMode", "FuncTorchVmapMode"),
    *("FuncTorchBatched", "FuncTorchGradWrapper", "Meta", "Functionalize"),
    *("Python", "PythonTLSSnapshot", "PythonDispatcher"),
)


class Route(enum.Enum):
    """How a contraction has to be run."""

    #: Nobody but reverse-mode autograd is watching: straight to the kernel.
    KERNEL = enum.auto()
    #: As an `autograd.Function`, which is all that `torch.func.grad` and `vjp` can differentiate.
    FUNCTION = enum.auto()
    #: As the operator `einloom::contract`, for watchers that need not know what it means.
    OPERATOR = enum.auto()
    #: As calls of `torch.einsum`, for those that must.
    TORCH = enum.auto()


@functools.cache
def _all_but(*names: str) -> int:
    sets = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names]
    return ~int(functools.reduce(operator.or_, [keys.raw_repr() for keys in sets]))


@functools.cache
def _unusual_keys() -> int:
    return _all_but(*_ORDINARY_KEYS)


@functools.cache
def _keys_beyond_plain() -> int:
    return _all_but(*_PLAIN_KEYS)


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


def route(tensors: Sequence[Any]) -> Route:
    try:
        keys = torch._C._dispatch_tls_local_include_set().raw_repr()
        for tensor in tensors:
            keys |= torch._C._dispatch_keys(tensor).raw_repr()
        # Forward mode and `__torch_function__` are the two watchers that have no key.
        is_forward = forward_ad._current_level >= 0
        if not (keys & _unusual_keys() or is_forward or has_torch_function(tensors)):
            return Route.KERNEL
        if any(_redefines_operators(tensor) for tensor in tensors):
            return Route.TORCH
        transforms = _transforms()
        is_reverse_only = "Grad" in transforms and transforms <= {"Grad", "Vmap"} and not is_forward
        if is_reverse_only and not keys & _all_but(*_ORDINARY_KEYS, *_TRANSFORM_KEYS):
            return Route.FUNCTION
    except AttributeError:
        return Route.TORCH
    return Route.OPERATOR


def are_plain(tensors: Sequence[Any]) -> bool:
    """Whether all are dense tensors on the CPU, outside autocast, whose route is the kernel."""
    if torch.compiler.is_compiling() or has_torch_function(tensors):
        return False
    try:
        keys = torch._C._dispatch_tls_local_include_set().raw_repr()
        for tensor in tensors:
            if not isinstance(tensor, torch.Tensor):
                return False
            keys |= torch._C._dispatch_keys(tensor).raw_repr()
        is_watched = keys & _keys_beyond_plain() or forward_ad._current_level >= 0
    except AttributeError:
        return False
    return not (is_watched or torch.is_autocast_enabled("cpu"))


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
        if torch._C._dispatch_keys(tensor).raw_repr() & _unusual_keys():
            return True
    except AttributeError:
        return True
    return _redefines_operators(tensor) or has_tangent(tensor)
