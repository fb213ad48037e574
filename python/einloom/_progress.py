"""A progress bar on standard error."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

Listener = Callable[[float], object]

_WIDTH = 30


def listening(
    progress: bool | Listener, title: str
) -> contextlib.AbstractContextManager[Listener | None]:
    """What to tell of a job's progress, given a `progress` argument."""
    if callable(progress):
        return contextlib.nullcontext(progress)
    return _bar(title) if progress else contextlib.nullcontext()


@contextlib.contextmanager
def _bar(title: str) -> Iterator[Listener]:
    start = time.monotonic()
    shown = None

    def draw(fraction: float) -> None:
        nonlocal shown
        state = int(100 * fraction), int(time.monotonic() - start)
        if state != shown:
            shown = state
            bar = "#" * int(_WIDTH * fraction)
            line = f"\r{title} [{bar:<{_WIDTH}}] {state[0]:3}% {state[1]} s"
            print(line, end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if shown:
            print(file=sys.stderr)
