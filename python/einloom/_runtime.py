"""Settings of the whole process."""

from __future__ import annotations

import contextlib
from typing import Any

from . import _arguments, _cublas
from . import _einloom as native


def get_num_threads() -> int:
    """The most threads that a call may use.

    Until it is set, this is EINLOOM_NUM_THREADS, else OMP_NUM_THREADS, else the number of cores
    that the process may use.
    """
    return native.get_num_threads()


def set_num_threads(threads: int) -> None:
    """Sets the most threads that later calls may use, in the whole process."""
    native.set_num_threads(_arguments.integer(threads, "set_num_threads: the number", 2**31))


def empty_cache() -> None:
    """Forgets all cached plans, and frees the idle memory kept for results and temporaries.

    A `Plan` keeps its path and its slices.
    """
    native.FastPath.clear_all()
    native.clear_plan_caches()
    native.empty_cache()


def info() -> dict[str, Any]:
    """What this process has to work with: kernels, threads, caches, pooled memory and GPUs.

    If there is no GPU, ``info()["why_no_gpu"]`` says what is missing.
    """
    return native.info()


def _register_with_threadpoolctl() -> None:
    import threadpoolctl

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "einloom"
        filename_prefixes = ("_einloom",)
        get_num_threads = staticmethod(get_num_threads)
        set_num_threads = staticmethod(set_num_threads)

        def get_version(self) -> str:
            return native.version

    threadpoolctl.register(Controller)


_cublas.suggest_wheels()

# It may be absent, or older than `register`.
with contextlib.suppress(ImportError, AttributeError):
    _register_with_threadpoolctl()
