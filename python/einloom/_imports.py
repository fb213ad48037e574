"""Work that waits until the program imports some other library, since einloom imports none."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    """A finder that finds nothing itself. It adds a last step to what the others find."""

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name = name
        self._action = action
        self._is_asking = False

    # Finders that wrap others, as Cirq's does, pass these by name.
    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        name = self._name
        if fullname != name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        # The spec may be for a caller who only wants to know whether the library is there.
        def execute_then_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._action()

        spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec


def when_imported(name: str, action: Callable[[], object]) -> None:
    """Calls `action` once the module has been imported, which may be now."""
    if sys.modules.get(name) is not None:
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))
