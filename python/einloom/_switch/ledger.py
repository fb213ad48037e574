"""Counts the calls of every switch, and writes the report of one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .._einloom import Tally

_MOST_ENTRIES = 10_000
_MOST_ROWS = 25
_LONGEST_EQUATION = 60


class Heading(NamedTuple):
    library: str
    function: str
    equation: str
    #: Why the calls were handed back. Empty if they were served.
    reason: str


class Amount(NamedTuple):
    calls: int = 0
    seconds: float = 0


_TALLIES: dict[Heading, Tally] = {}


def tally(heading: Heading) -> Tally:
    if len(heading.equation) > _LONGEST_EQUATION:
        heading = heading._replace(equation=heading.equation[:_LONGEST_EQUATION] + " etc.")
    if heading not in _TALLIES and len(_TALLIES) >= _MOST_ENTRIES:
        heading = heading._replace(equation="(others)")
    return _TALLIES.setdefault(heading, Tally())


def read() -> dict[Heading, Amount]:
    return {heading: Amount(x.calls, x.seconds) for heading, x in _TALLIES.copy().items()}


def _total(amounts: Iterable[Amount]) -> Amount:
    return Amount(*map(sum, zip(*amounts, strict=True)))


class Report:
    """What has been added to the ledger since `before`, for the libraries that have a state."""

    def __init__(
        self, states: dict[str, str], before: dict[Heading, Amount], seconds: float
    ) -> None:
        self._states = states
        self._seconds = seconds
        self._amounts = {}
        for heading, now in read().items():
            then = before.get(heading, Amount())
            if heading.library in states and now.calls > then.calls:
                self._amounts[heading] = Amount(now.calls - then.calls, now.seconds - then.seconds)
        self.served = _total(x for key, x in self._amounts.items() if not key.reason)
        self.handed_back = _total(x for key, x in self._amounts.items() if key.reason)

    def _row(self, amount: Amount, text: str) -> str:
        share = amount.seconds / self._seconds
        return f"{amount.calls:>9} {amount.seconds:>9.4f} {share:>6.1%}  {text}"

    def __str__(self) -> str:
        lines = [f"{name}: {state}" for name, state in self._states.items()]
        lines.append(f"{'calls':>9} {'seconds':>9} {'share':>6}  of a run of {self._seconds:.3f} s")
        lines += [self._row(self.served, "served"), self._row(self.handed_back, "handed back")]
        for reason in sorted({key.reason for key in self._amounts} - {""}):
            amount = _total(x for key, x in self._amounts.items() if key.reason == reason)
            lines.append(self._row(amount, f"  {reason}"))

        ranked = sorted(self._amounts.items(), key=lambda item: -item[1].seconds)
        if ranked:
            lines.append("by equation:")
        for (library, function, equation, reason), amount in ranked[:_MOST_ROWS]:
            words = [f"{library}.{function}", equation, "(handed back)" if reason else ""]
            lines.append(self._row(amount, " ".join(filter(None, words))))
        if rest := ranked[_MOST_ROWS:]:
            lines.append(self._row(_total(amount for _, amount in rest), f"{len(rest)} others"))
        return "\n".join(lines)
