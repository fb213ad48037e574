"""Where pip has put the cuBLAS of PyTorch, CuPy or JAX, which the system's loader does not know."""

from __future__ import annotations

import importlib.util
import os
import sys

from . import _einloom as native

# Under the package `nvidia`: for CUDA 13, and for CUDA 12.
_FOLDERS = ("cu13/lib", "cublas/lib")


def suggest_wheels() -> None:
    """Puts their copies before the system's. None is loaded until a plan needs it."""
    if "nvidia" in sys.modules:  # It need not have a spec, and `find_spec` would then raise.
        roots = getattr(sys.modules["nvidia"], "__path__", None)
    else:
        spec = importlib.util.find_spec("nvidia")
        roots = spec.submodule_search_locations if spec else None
    for root in roots or ():
        for folder in _FOLDERS:
            native.look_for_cublas_in(os.fsencode(os.path.join(root, folder)))
