"""Runs clang-tidy on every C++ source of a configured build, in parallel."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="holds compile_commands.json")
    parser.add_argument("under", type=Path, nargs="*", default=[ROOT], help="files or folders")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    # A source that is compiled several times, once for each instruction set, is checked once.
    commands: dict[Path, object] = {}
    for command in json.loads((arguments.build / "compile_commands.json").read_text()):
        file = Path(command["file"]).resolve()
        wanted = any(file.is_relative_to(place.resolve()) for place in arguments.under)
        is_ours = not file.is_relative_to(ROOT / "build") and "site-packages" not in file.parts
        if wanted and is_ours and file.suffix == ".cpp":
            commands.setdefault(file, command)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(file: Path) -> bool:
            # The commands may be GCC's, with flags that Clang does not know.
            options = [
                "--quiet",
                "--extra-arg=-Wno-unknown-warning-option",
                "--extra-arg=-Wno-ignored-optimization-argument",
            ]
            run = subprocess.run(
                ["clang-tidy-22", "-p", folder, *options, file], capture_output=True, text=True
            )
            if run.returncode != 0:
                print(run.stdout or run.stderr, flush=True)
            return run.returncode == 0

        with ThreadPoolExecutor(arguments.jobs) as pool:
            passed = sum(pool.map(passes, commands))
    print(f"clang-tidy: {passed} of {len(commands)} files are clean")
    return 0 if commands and passed == len(commands) else 1


if __name__ == "__main__":
    sys.exit(main())
