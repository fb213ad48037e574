"""Measures the memory that work really takes."""

from __future__ import annotations

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def _status_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(found[1]) if found else 0


def peak_growth(work: Callable[[], object]) -> int:
    """How far the resident bytes rise while it runs."""
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = _status_bytes("VmRSS")
    work()
    return _status_bytes("VmHWM") - before


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """A new process has no memory to spare from earlier work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
