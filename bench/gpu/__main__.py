"""Races einloom against PyTorch, CuPy, cuTENSOR and a plain copy, on the current GPU."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

import torch

import einloom
from bench import report
from bench.gpu.cases import SUITES
from bench.gpu.race import PEERS, race
from bench.model import Suite


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    parser.add_argument("-k", "--filter", type=re.compile, default="", help="of SUITE/CASE")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--output", type=Path, default=Path("build/results"), help="gets the JSON")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        print("skipped: PyTorch finds no GPU")
        return 0

    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    arguments.output.mkdir(parents=True, exist_ok=True)
    context = {"einloom": einloom.info(), "torch": str(torch.__version__)}
    summaries, right = [], True
    for name, (cases, goal) in SUITES.items():
        chosen = [work for work in cases() if arguments.filter.search(f"{name}/{work.name}")]
        if not chosen:
            continue
        print(f"\n{name}\n{report.HEADING}")
        rows = []
        for work in chosen:
            try:
                rows.append(race(work, arguments.peers))
                print(report.line(rows[-1]), flush=True)
            except AssertionError as error:
                print(f"{work.name}: WRONG RESULT: {error}", flush=True)
                right = False
        report.write_json(arguments.output / f"gpu_{name}.json", rows, context)
        suite = Suite(name, name, lambda _: (), goal)
        summaries += [f"{name}: {line}" for line in report.summary_lines(suite, rows)]
        if absent := {peer for row in rows for peer in row.absent}:
            summaries += [f"{name}: not raced on every case: {', '.join(sorted(absent))}"]
    print("", *summaries, sep="\n")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
