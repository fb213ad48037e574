"""Quantities, as astropy, pint and unyt have them. Reading only their numbers would be wrong."""

from __future__ import annotations

from typing import Any

import numpy as np


def unit_of(value: Any) -> Any:
    """None unless it is a quantity, or a list of them."""
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    if type(value) is np.ndarray:
        return None
    for name in ("unit", "units"):
        # A container that offers its labels as attributes, as xarray does, is no quantity.
        is_its_own = isinstance(value, np.ndarray) or hasattr(type(value), name)
        if is_its_own and (unit := getattr(value, name, None)) is not None:
            return unit
    return None


def refuse(what: str, value: Any) -> None:
    if (unit := unit_of(value)) is not None:
        raise TypeError(
            f"{what} is a quantity in {str(unit)!r}, and einloom would drop its unit: "
            "pass its bare numbers"
        )
