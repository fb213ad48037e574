"""Diverts the calls of a Python function, by changing its code and not its name.

Programs hold a function in many places that no search would find: default arguments, closures,
classes, and the caches of autoray and opt_einsum. Others know it by identity: `__array_function__`,
`__torch_function__` and the compilers. The function stays the same object for all of them.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

Target = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def _trampoline(*arguments: Any, **keywords: Any) -> Any:
    # The code will run with another module's globals, so its target has to be a constant.
    target: Any = "the target"
    return target(arguments, keywords)


def copy_of(function: FunctionType, namespace: dict[str, Any] | None = None) -> FunctionType:
    """One that a diversion does not reach. `namespace` takes the place of its globals."""
    copy = FunctionType(
        function.__code__,
        namespace or function.__globals__,
        function.__name__,
        function.__defaults__,
    )
    for name in ("__kwdefaults__", "__annotations__", "__doc__", "__module__", "__qualname__"):
        setattr(copy, name, getattr(function, name))
    return copy


class Diversion:
    def __init__(self, function: Any, target: Target) -> None:
        """Raises `LookupError` for a function that cannot be diverted."""
        if not isinstance(function, FunctionType) or function.__closure__:
            raise LookupError(f"{function!r} is not the library's own function")
        self._function = function
        #: What the function was.
        self.original = copy_of(function)
        code = _trampoline.__code__
        constants = tuple(target if x == "the target" else x for x in code.co_consts)
        self._code = code.replace(co_consts=constants, co_name=function.__name__)

    def start(self) -> None:
        vars(self._function)["__wrapped__"] = self.original  # For its signature and its source.
        self._function.__code__ = self._code

    def stop(self) -> None:
        self._function.__code__ = self.original.__code__
        del vars(self._function)["__wrapped__"]
