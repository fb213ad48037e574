"""The command line of the benchmarks."""

from __future__ import annotations

import argparse
import dataclasses
import os
import platform
import re
import sys
from collections.abc import Sequence
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.model import OURS, Figure, Race, Row, Settings, Suite

EXAMPLES = """examples:
  python -m bench --list
  python -m bench tccg_f32 cliffs
  python -m bench tccg_f64 --filter 'ao2mo|ccsd_t' --alone
  python -m bench networks --networks FOLDER
  python -m bench tccg_f32 tiny planning --against OTHER_BUILD
"""
_LIBRARIES = (
    "numpy",
    "torch",
    "jax",
    "pytblis",
    "opt_einsum",
    "cotengra",
    "pyscf",
    "quimb",
    "physics-tenpy",
    "symmray",
)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description="Race einloom against NumPy, PyTorch, JAX and TBLIS.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", help="suites to run (default: all)")
    add("--list", action="store_true", help="list the suites")
    add("-k", "--filter", type=re.compile, default="", help="only cases whose name matches")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--alone", action="store_true", help="run einloom without its peers")
    who.add_argument("--peers-only", action="store_true", help="run the peers without einloom")
    who.add_argument(
        "--against",
        type=Path,
        metavar="BUILD",
        help="compare --build with this one, not with peers",
    )
    who.add_argument(
        "--manual", action="store_true", help="run the manual's suites, and write its figures"
    )
    add("--rounds", type=int, default=3, help="timed rounds after the warm-up (default: 3)")
    add("--threads", type=int, help="for every contender (default: all that this process may use)")
    add("--networks", type=Path, help="the folder of the network files")
    add("--blocks", type=Path, help="the folder of the block structures")
    add("--build", type=Path, default=Path("build/release"), help="the build to measure")
    add("--output", type=Path, default=Path("build/results"), help="gets the JSON and the plots")
    add("--no-plot", action="store_true", help="write no plots")
    arguments = parser.parse_args()
    if arguments.manual and (arguments.suites or arguments.filter.pattern):
        parser.error("--manual chooses its own suites and cases")
    for name in ("networks", "blocks") if arguments.manual else ():
        if not ((folder := getattr(arguments, name)) and any(folder.glob("*.json"))):
            parser.error(f"--manual needs --{name}, with a folder of JSON files")
    return arguments


def _limit_threads(threads: int | None) -> int:
    """Must run before any numerical library is imported."""
    cores = sorted(os.sched_getaffinity(0))[:threads]
    os.sched_setaffinity(0, cores)  # XLA has no other setting.
    for prefix in ("OMP", "OPENBLAS", "MKL", "TBLIS", "EINLOOM"):
        os.environ[f"{prefix}_NUM_THREADS"] = str(len(cores))
    # OpenBLAS spins for 2^this cycles. Its default is a tenth of a second to wait after each turn.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "24")
    return len(cores)


def _processor() -> str:
    """With its numbers, since a virtual machine may give only the brand as its name."""
    facts = dict(re.findall(r"(?m)^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    if "model name" not in facts or "cpu family" not in facts:
        return platform.machine()
    return "{model name} (family {cpu family}, model {model})".format_map(facts)


def _context(settings: Settings) -> dict[str, Any]:
    from bench.contenders import library
    from bench.machine import roofline

    versions = {}
    for name in _LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    if kernels := os.environ.get("OPENBLAS_CORETYPE"):
        versions["OpenBLAS"] = f"set to its {kernels} kernels"
    return {
        "run": datetime.now(timezone.utc).isoformat(),
        "cpu": _processor(),
        "threads": settings.threads,
        "roofline": vars(roofline(settings)),
        "einloom": library(OURS, settings.threads).info() if settings.ours else None,
        "versions": versions,
    }


def _run(
    suite: Suite, settings: Settings, context: dict[str, Any], arguments: argparse.Namespace
) -> bool:
    """Runs one suite, and says whether all of its results were right."""
    from bench import report
    from bench.machine import Roofline
    from bench.timing import run_race

    jobs = [job for job in suite.jobs(settings) if arguments.filter.search(job.name)]
    if not jobs:
        return True
    print(f"\n{suite.name}: {suite.title}")
    is_whole = settings.ours and settings.peers and not arguments.filter.pattern
    outcomes: list[Row | Figure] = []
    rows: list[Row] = []
    right = True
    for number, job in enumerate(jobs, 1):
        progress = f"[{number:>3}/{len(jobs):<3}] "
        found: Sequence[Row | Figure]
        try:
            prepared = job.prepare()
            if isinstance(prepared, Race):
                row = run_race(job.name, prepared, settings)
                row.roofline_seconds = Roofline(**context["roofline"]).seconds(prepared)
                found = [row]
            else:
                found = prepared
            del prepared
        except AssertionError as error:
            print(f"{progress}{job.name}: WRONG RESULT: {error}", flush=True)
            right = False
            continue
        for outcome in found:
            if isinstance(outcome, Row):
                if not rows:
                    print(" " * len(progress) + report.HEADING)
                rows.append(outcome)
            print(progress + report.line(outcome), flush=True)
        outcomes += found
        # After every case, so that an interrupted run keeps what it has measured.
        state = {"rounds": settings.rounds, "complete": is_whole and right and number == len(jobs)}
        report.write_json(arguments.output / f"{suite.name}.json", outcomes, context | state)
    for text in report.summary_lines(suite, rows):
        print(text)
    if not arguments.no_plot:
        title = f"{suite.name} on {context['cpu']}, {settings.threads} threads"
        report.write_plot(arguments.output / f"{suite.name}.png", title, rows)
    return right


def main() -> int:
    arguments = _arguments()
    settings = Settings(
        threads=_limit_threads(arguments.threads),
        rounds=arguments.rounds,
        ours=not arguments.peers_only,
        peers=not arguments.alone,
        build=arguments.build,
        networks=arguments.networks,
        blocks=arguments.blocks,
    )
    from bench import manual
    from bench.suites import SUITES

    if arguments.list:
        print("\n".join(f"{name:<14}{suite.title}" for name, suite in SUITES.items()))
        return 0
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        sys.exit(f"bench: no suite {', '.join(unknown)}; there are {', '.join(SUITES)}")

    arguments.output.mkdir(parents=True, exist_ok=True)
    if arguments.against:
        from bench.against import compare

        suites = [SUITES[x] for x in arguments.suites] or [s for s in SUITES.values() if s.races]
        compare(suites, arguments.filter, settings, arguments.against, arguments.output)
        return 0

    context = _context(settings)
    print(f"Roofline on {settings.threads} threads: {manual.roofline(context)}")
    rounds = dict.fromkeys(arguments.suites or SUITES, settings.rounds)
    right = [
        _run(SUITES[name], dataclasses.replace(settings, rounds=count), context, arguments)
        for name, count in (manual.ROUNDS if arguments.manual else rounds).items()
    ]
    print(f"\nResults are in {arguments.output}")
    if arguments.manual:
        manual.write(arguments.output)
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
