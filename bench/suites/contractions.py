"""Einsums against each case's fastest peer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from bench.case import Case, random_case, read_table
from bench.contenders import einsum_race
from bench.model import Job, Settings, Suite

Cases = Callable[[], Iterable[Case]]


def _suite(name: str, title: str, goal: str, prepared: bool, cases: Cases | None = None) -> Suite:
    def jobs(settings: Settings) -> list[Job]:
        listed = cases() if cases else read_table(name)
        return [Job(case.name, partial(einsum_race, case, settings, prepared)) for case in listed]

    return Suite(name, title, jobs, goal)


SUITES = [
    _suite("tccg_f32", "TCCG contractions in f32", "mean 2.4, worst 0.95", True),
    _suite("tccg_f64", "TCCG contractions in f64", "total 1.65, worst 0.95", True),
    _suite("cliffs", "shapes that are slow in other libraries", "mean 2, worst 0.9", False),
    _suite("ccsd", "the einsums of a coupled-cluster update", "total 1.25, worst 0.95", False),
    _suite(
        "random",
        "200 seeded random contractions",
        "mean 2, worst 0.8",
        False,
        lambda: map(random_case, range(200)),
    ),
]
