"""Runs a race: check, warm up, then time the contenders in turn."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.checking import compare
from bench.model import OURS, Call, Contender, Race, Row, Settings

# A sample repeats a short call for this long, to rise above the clock and the loop around it.
SAMPLE_SECONDS = 0.01
# A peer this far behind the fastest peer gets no more rounds. The first run pays for cold memory
# and for planning, so it is judged more leniently, and only when it is long enough to dwarf those.
HOPELESS_WHEN_WARM = 1.5
HOPELESS_WHEN_COLD = 2.5
LONG_RUN_SECONDS = 0.1
SETTLE_LIMIT_SECONDS = 0.3


def _others_running() -> bool:
    tasks = Path("/proc/self/task")
    if not tasks.exists():
        return True
    for task in os.listdir(tasks):
        try:
            state = (tasks / task / "stat").read_text().rpartition(")")[2].split()[0]
        except OSError:  # The thread has just ended.
            continue
        if state == "R" and int(task) != threading.get_native_id():
            return True
    return False


def settle() -> None:
    """Waits until the last contender's threads have stopped spinning."""
    deadline = time.perf_counter() + SETTLE_LIMIT_SECONDS
    while _others_running() and time.perf_counter() < deadline:
        time.sleep(0.001)


def once(run: Call) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def sample(run: Call, estimate: float) -> float:
    """Seconds per call, for a call that is expected to take `estimate`."""
    settle()
    calls = 1
    if estimate < LONG_RUN_SECONDS:
        # Wakes the contender's threads, and corrects an estimate made on a cold run.
        calls = max(1, int(SAMPLE_SECONDS / min(estimate, once(run)[0])))
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def best_of(run: Call, rounds: int) -> float:
    """Seconds per call of something that has no rival."""
    best = once(run)[0]
    for _ in range(rounds):
        best = min(best, sample(run, best))
    return best


def _fastest_peer(row: Row) -> float:
    return row.seconds[row.best_peer] if row.best_peer else float("inf")


def _first_runs(race: Race, contenders: Sequence[Contender], row: Row) -> None:
    """Runs and checks everyone once. A peer that fails is left out; if ours does, all stops."""
    reference = None
    # Peers share an output, where a probe leaves partial sums: ours is compared before any probe.
    for contender in sorted(contenders, key=lambda c: (c.slower_than is not None, c.name == OURS)):
        settle()
        limit = HOPELESS_WHEN_WARM * _fastest_peer(row)
        if contender.slower_than and contender.slower_than(limit):
            row.absent[contender.name] = f"part of the work took over {limit:.3g} s"
            continue
        try:
            seconds, result = once(contender.run)
            if race.check:
                race.check(result)
        except Exception as error:
            if contender.name == OURS:
                raise
            row.absent[contender.name] = f"{type(error).__name__}: {error}"[:200]
            continue
        row.seconds[contender.name] = seconds
        if reference is None:
            reference = result
        elif contender.name == OURS:
            compare(result, reference, race.dtype)


def run_race(name: str, race: Race, settings: Settings) -> Row:
    row = Row(name, flops=race.flops, bytes=race.bytes, details=race.details)
    if race.plan and settings.ours:
        row.plan_seconds = once(race.plan)[0]
    entered = [c for c in race.contenders if (settings.ours if c.name == OURS else settings.peers)]
    _first_runs(race, entered, row)
    row.yardsticks = {yardstick.name: once(yardstick.run)[0] for yardstick in race.yardsticks}

    def in_contention(contender: Contender, warm: bool) -> bool:
        seconds = row.seconds[contender.name]
        if contender.name == OURS or (not warm and seconds < LONG_RUN_SECONDS):
            return True
        return seconds < (HOPELESS_WHEN_WARM if warm else HOPELESS_WHEN_COLD) * _fastest_peer(row)

    running = [c for c in entered if c.name in row.seconds]
    for round_ in range(settings.rounds):
        running = [c for c in running if in_contention(c, warm=round_ > 0)]
        for group, best in ((running, row.seconds), (race.yardsticks, row.yardsticks)):
            for c in group:
                best[c.name] = min(best[c.name], sample(c.run, best[c.name]))
    return row
