"""What a suite hands to the harness, and what the harness measures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OURS = "einloom"

Call = Callable[[], Any]


@dataclass(frozen=True)
class Settings:
    """The command line."""

    threads: int
    rounds: int
    ours: bool
    peers: bool
    build: Path
    networks: Path | None
    blocks: Path | None = None


@dataclass(frozen=True)
class Contender:
    name: str
    run: Call
    #: Given a time, says whether part of the work alone took longer. It spares a contender that
    #: can be a thousand times slower than the rest from running to the end.
    slower_than: Callable[[float], bool] | None = None


@dataclass(frozen=True)
class Race:
    """Several ways to get one result. The contender named `OURS` races the others."""

    contenders: Sequence[Contender]
    #: Raises AssertionError for a wrong result. Ours is also compared with a peer's, in full.
    check: Callable[[Any], None] | None = None
    #: Timed with the contenders, but computes something else, such as a plain copy.
    yardsticks: Sequence[Contender] = ()
    #: Plans the work. Timed once, before anything has run.
    plan: Call | None = None
    flops: float = 0
    bytes: float = 0
    dtype: str = "float64"
    #: Goes into the JSON report as it is.
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class Row:
    """The outcome of a race. Times are in seconds: the best seen, or a whole job's median."""

    name: str
    seconds: dict[str, float] = field(default_factory=dict)
    yardsticks: dict[str, float] = field(default_factory=dict)
    #: Why a peer has no time.
    absent: dict[str, str] = field(default_factory=dict)
    plan_seconds: float | None = None
    roofline_seconds: float | None = None
    flops: float = 0
    bytes: float = 0
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def best_peer(self) -> str | None:
        peers = [name for name in self.seconds if name != OURS]
        return min(peers, key=self.seconds.__getitem__, default=None)

    def over_ours(self, seconds: float | None) -> float | None:
        return seconds / self.seconds[OURS] if seconds and OURS in self.seconds else None

    def ratios(self) -> dict[str, float]:
        """Our speed over that of the fastest peer, of each yardstick and of the roofline."""
        times = {
            "fastest peer": self.seconds.get(self.best_peer or ""),
            **self.yardsticks,
            "roofline": self.roofline_seconds,
        }
        return {name: ratio for name, time in times.items() if (ratio := self.over_ours(time))}


@dataclass(frozen=True)
class Figure:
    """A measurement that is not a race."""

    name: str
    value: float
    unit: str
    goal: str = ""


@dataclass(frozen=True)
class Job:
    """One case. Its data exists only while it is measured."""

    name: str
    prepare: Callable[[], Race | Sequence[Row | Figure]]


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    jobs: Callable[[Settings], Sequence[Job]]
    goal: str = ""
    #: Whether every job prepares a `Race`. If not, each takes its own measurements.
    races: bool = True
