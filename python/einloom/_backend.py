"""What cotengra asks of a back end besides contractions. Each hands over to the array's library."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _units
from ._frameworks import NUMPY, TORCH, result_framework


def _library(*arrays: Any) -> Any:
    framework = result_framework(arrays)
    if framework is NUMPY:
        return np
    if framework is TORCH:
        return sys.modules["torch"]
    # NumPy's functions pass CuPy's arrays on to CuPy.
    return getattr(arrays[0], "__array_namespace__", lambda: np)()


def array(values: Any) -> Any:
    """`values` as an array, without a copy if it is one."""
    _units.refuse("array: the argument", values)
    return np.asarray(values) if result_framework([values]) is NUMPY else values


def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Joins arrays along a new axis."""
    return _library(*arrays).stack(arrays, axis)


def max(a: Any) -> Any:
    """The largest element."""
    return _library(a).max(a)


def abs(a: Any) -> Any:
    """The magnitude of each element."""
    return _library(a).abs(a)


def log10(a: Any) -> Any:
    """The decimal logarithm of each element."""
    return _library(a).log10(a)
