"""`accelerate`: other libraries' einsums, served by ours."""

from __future__ import annotations

import importlib
import sys
import threading
import time
from typing import TYPE_CHECKING

from .._imports import when_imported
from . import ledger

if TYPE_CHECKING:
    from .service import Takeover

# A library may be imported, and so taken over, while a switch is being set.
_LOCK = threading.RLock()


class _Library:
    """It is served for as long as any switch wants it. The module `for_NAME` knows how."""

    def __init__(self, name: str, major_version: int) -> None:
        self.name = name
        self._major_version = major_version
        self.state = "not imported"
        self._switches = 0
        self._is_awaited = False
        self._services: list[Takeover] = []
        self._started: list[Takeover] = []

    def acquire(self) -> None:
        self._switches += 1
        if not self._is_awaited:
            self._is_awaited = True
            when_imported(self.name, self._take_over)

    def release(self) -> None:
        self._switches -= 1
        while self._switches == 0 and self._started:
            self._started.pop().stop()

    def _take_over(self) -> None:
        with _LOCK:
            self._is_awaited = False
            if self._switches == 0 or self._started:
                return
            version = str(getattr(sys.modules[self.name], "__version__", "unknown"))
            try:
                if not version.startswith(f"{self._major_version}."):
                    raise LookupError(f"einloom knows only version {self._major_version}")
                adapter = importlib.import_module(f".for_{self.name}", __name__)
                self._services = self._services or adapter.services()
            except (AttributeError, ImportError, LookupError) as error:
                self.state = f"version {version} is left alone: {error}"
                return
            for service in self._services:
                service.start()
                self._started.append(service)
            self.state = f"version {version} is served"


_MAJOR_VERSIONS = {"numpy": 2, "torch": 2, "pyscf": 2, "tenpy": 1}
_LIBRARIES = {name: _Library(name, version) for name, version in _MAJOR_VERSIONS.items()}


class Switch:
    """What `accelerate` returns. Printing it shows the calls and their time, by equation."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._began = time.perf_counter()
        self._before = ledger.read()
        self._final: ledger.Report | None = None
        with _LOCK:
            for name in names:
                _LIBRARIES[name].acquire()

    @property
    def served(self) -> int:
        """How many calls einloom has computed."""
        return self._report().served.calls

    @property
    def handed_back(self) -> int:
        """How many calls it has left to the library."""
        return self._report().handed_back.calls

    def undo(self) -> None:
        """Gives the libraries their functions back, unless another switch is still on."""
        with _LOCK:
            if self._final is None:
                self._final = self._report()
                for name in self._names:
                    _LIBRARIES[name].release()

    def _report(self) -> ledger.Report:
        return self._final or ledger.Report(
            {name: _LIBRARIES[name].state for name in self._names},
            self._before,
            time.perf_counter() - self._began,
        )

    def __enter__(self) -> Switch:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __str__(self) -> str:
        return str(self._report())

    def __repr__(self) -> str:
        state = "undone" if self._final else "on"
        return f"<einloom switch, {state}: {self.served} served, {self.handed_back} handed back>"


def accelerate(*libraries: str) -> Switch:
    """Makes other libraries' `einsum` and `tensordot` run on einloom, in the whole process.

    Results, layouts and errors stay the library's own, but for rounding. A call that einloom
    cannot do exactly so, or would not do faster, is handed back.

    Args:
        libraries: Any of "numpy", "torch", "pyscf" and "tenpy"; by default all. One that is not
            yet imported is served once it is.

    Returns:
        A switch, with the counts `served` and `handed_back`, and `undo()`. It is also a context
        manager. Printing it shows where the time went, and why calls were handed back.
    """
    for name in libraries:
        if not isinstance(name, str) or name not in _LIBRARIES:
            raise ValueError(f"accelerate: {name!r} is not one of {', '.join(_LIBRARIES)}")
    return Switch(tuple(dict.fromkeys(libraries or _LIBRARIES)))
