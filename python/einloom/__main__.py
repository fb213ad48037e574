"""`python -m einloom`: runs a program as Python would, with the switch on."""

from __future__ import annotations

import argparse
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from . import accelerate


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m einloom",
        usage="%(prog)s [--profile] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Runs a program with the einsums of NumPy, PyTorch and PySCF on einloom.",
    )
    add = parser.add_argument
    add("--profile", action="store_true", help="print where einsum time went, on standard error")
    add("-m", action="store_true", dest="is_module", help="run a module, not a script")
    add("program", metavar="SCRIPT", help="what follows it is the program's")
    return parser


def _run_script(path: str) -> None:
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # The working folder, which `-m einloom` put there.
        if os.path.isfile(path):
            sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    if pkgutil.get_importer(path) is not None:  # A folder or an archive.
        runpy.run_path(path, run_name="__main__")
        return
    # `run_path` would leave `__file__` relative, and take the module away before threads end.
    path = os.path.abspath(path)
    loader = SourceFileLoader("__main__", path)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _hide_own_frames() -> None:
    """From the traceback that Python is about to print."""
    hook = sys.excepthook

    def trimmed(kind: type[BaseException], error: BaseException, at: TracebackType | None) -> None:
        while at and any(at.tb_frame.f_globals is x for x in (globals(), vars(runpy))):
            at = at.tb_next
        hook(kind, error.with_traceback(at), at)

    sys.excepthook = trimmed


def main() -> None:
    words, parser = sys.argv[1:], _parser()
    ours = next((i + 1 for i, word in enumerate(words) if not word.startswith("-")), len(words))
    arguments = parser.parse_args(words[:ours])
    if not arguments.is_module and not os.access(arguments.program, os.R_OK):
        parser.error(f"cannot open {arguments.program}")
    sys.argv[:] = words[ours - 1 :]
    switch, process = accelerate(), os.getpid()
    try:
        if arguments.is_module:
            runpy.run_module(arguments.program, run_name="__main__", alter_sys=True)
        else:
            _run_script(arguments.program)
    except BaseException:
        _hide_own_frames()
        raise
    finally:
        if arguments.profile and os.getpid() == process:
            print(switch, file=sys.__stderr__)


if __name__ == "__main__":
    main()
