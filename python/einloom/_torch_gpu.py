"""PyTorch's current stream on a GPU, and its allocator."""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import _einloom as native


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):  # type: ignore[misc]
    """What einloom's callers expect of a full device, and what PyTorch's do."""


def _allocate(device: Any, dtype: str, shape: Any, strides: Any) -> tuple[Any, int]:
    try:
        tensor = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=device)
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError(*error.args) from None
    return tensor, tensor.data_ptr()


@functools.lru_cache(maxsize=256)
def borrowed_stream(index: int, handle: int) -> native.Stream:
    allocate = functools.partial(_allocate, torch.device("cuda", index))
    return native.Stream(f"cuda:{index}", handle, allocate)


#: Of a device's current stream. The public way takes as long as a launch.
current_handle = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda i: torch.cuda.current_stream(i).cuda_stream
)


def stream_of(tensor: Any) -> native.Stream | None:
    """For work on its device. None on the CPU."""
    index = tensor.get_device()
    return None if index < 0 else borrowed_stream(index, current_handle(index))
