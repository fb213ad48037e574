"""What it takes to serve one function of any library, which we call its owner."""

from __future__ import annotations

import abc
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from .. import _einloom as native
from .._arguments import Equation, Path, spell, split
from .._call import check_out
from .._frameworks import view_places
from .._types import settle
from . import ledger, miniature
from .blas import Product, plain_product
from .diversion import Diversion
from .miniature import Layout

#: The threads that are within an owner's function. What that calls in turn is not ours.
WITH_OWNERS: set[int] = set()

VIEW = "a view, which costs nothing"

#: Kinds of call. A code with symmetry sectors has thousands of shapes.
_REMEMBERED = 4096
#: Below this many products a rehearsal costs less than planning does.
_BRIEF = 1 << 16
_SMALLEST_WORTHWHILE_SAVING = 16


class Declined(Exception):
    """This kind of call is to be handed back. The text says why."""


class Request(NamedTuple):
    """A call as it was made, and the parts that its service has picked out."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    operands: tuple[Any, ...] = ()
    out: Any = None
    scalars: tuple[Any, ...] = (1, 0)


#: What a fast path gives in place of a result.
Detour = Callable[[Request], Any]


class Case(NamedTuple):
    """A kind of call: all that the fast path tells calls apart by."""

    inputs: list[native.Spec]
    out: native.Spec | None
    scalars: tuple[Any, ...]
    settings: tuple[Any, ...]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [spec.shape for spec in self.inputs]


def take_sublists(arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
    """The operands of `einsum(a, [0, 1], b, [1, 2])`, and its labels for `with_labels`."""
    paired = len(arguments) // 2 * 2
    return arguments[:paired:2], (arguments[1::2], arguments[paired:])


def with_labels(labels: Any, operands: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments of an einsum, from its text or from what `take_sublists` gave."""
    if isinstance(labels, str):
        return labels, *operands
    return *[x for pair in zip(operands, labels[0], strict=True) for x in pair], *labels[1]


def equation_of(labels: Any, operands: Sequence[Any]) -> Equation:
    first, *rest = with_labels(labels, operands)
    return split(first, tuple(rest))[0]


class Takeover(abc.ABC):
    """While it is started, every call of the function comes to `serve`."""

    library: ClassVar[str]
    function: ClassVar[str]

    def __init__(self, function: Any) -> None:
        self._diversion = Diversion(function, self.serve)
        self.owner = self._diversion.original

    def start(self) -> None:
        self._diversion.start()

    def stop(self) -> None:
        self._diversion.stop()

    @abc.abstractmethod
    def serve(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Takes every call."""

    def tally(self, equation: str, reason: str = "") -> native.Tally:
        return ledger.tally(ledger.Heading(self.library, self.function, equation, reason))

    def hand_back(self, reason: str, equation: str = "") -> Detour:
        tally = self.tally(equation, reason)

        def detour(request: Request) -> Any:
            WITH_OWNERS.add(thread := threading.get_ident())
            start = time.perf_counter()
            try:
                return self.owner(*request.arguments, **request.keywords)
            finally:
                tally.add(time.perf_counter() - start)
                WITH_OWNERS.discard(thread)

        return detour


class Service(Takeover):
    """For a function of dense arrays. Its `serve` asks `fast`, and follows any detour."""

    #: How many kinds of small call are planned at first sight. Later ones have to recur first.
    trusted: ClassVar[int] = 1024

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.unusual = self.hand_back("an argument is not a plain array, number or list")
        newcomer = self.hand_back("small, and too rare to repay planning")
        self.fast = native.FastPath(self._learn, self.adopt, newcomer, _REMEMBERED)

    def start(self) -> None:
        self.fast.trust(self.trusted)
        super().start()

    # What differs from function to function.

    def adopt(self, request: Request) -> Any:
        """The detour for arguments that the fast path cannot read."""
        return self.unusual(request)

    @abc.abstractmethod
    def equation(self, case: Case) -> Equation:
        """What it computes."""

    def dtype(self, case: Case) -> str:
        """The type to compute in. Raises `Declined` if that would not be as the owner does."""
        return settle(self.function, case.inputs, case.out)

    def optimize(self, case: Case) -> str | Path:
        """How to find the order of the steps."""
        return "auto"

    def is_owner_as_fast(self, case: Case, product: Product) -> bool:
        """For a case that is a plain matrix product."""
        return False

    def rehearse(self, case: Case, operands: Sequence[Any], out: Any) -> Any:
        """Has the owner do to these miniatures what it would do in the case itself."""
        return self.owner(*operands, *case.settings[0], **case.settings[1])

    @abc.abstractmethod
    def zeros(self, layout: Layout) -> Any:
        """One of the owner's arrays."""

    @abc.abstractmethod
    def layout(self, result: Any) -> Layout:
        """Of one of the owner's results."""

    @abc.abstractmethod
    def answer(self, case: Case, kernel: native.Kernel, model: Any) -> native.Routine | Detour:
        """What gives a result of the same class as the owner's `model`."""

    def view(self, places: list[int]) -> Detour:
        """What gives a view, where `view_places` says that the owner would."""
        raise Declined(VIEW)

    # What they share.

    def _counted(self, answer: native.Routine | Detour, label: str) -> Any:
        tally = self.tally(label)
        if isinstance(answer, native.Routine):
            return answer, tally

        def detour(request: Request) -> Any:
            start = time.perf_counter()
            result = answer(request)
            tally.add(time.perf_counter() - start)
            return result

        return detour

    def _learn(self, inputs: Any, out: Any, scalars: tuple[Any, ...], *settings: Any) -> Any:
        case = Case(inputs, out, scalars, settings)
        label = ""
        try:
            equation = self.equation(case)
            network = native.network(equation, case.shapes, may_sum_ellipsis=True)
            is_text = isinstance(equation, str)
            label = str(equation) if is_text else spell(network.inputs, network.output).swapcase()
            check_out(self.function, case.out, network.shape)
            return self._plan(case, network, label)
        except Declined as reason:
            return self.hand_back(str(reason), label)
        except (TypeError, ValueError, MemoryError):
            return self.hand_back("einloom refuses its arguments", label)

    def _plan(self, case: Case, network: native.Network, label: str) -> Any:
        arrays = [*case.inputs, case.out] if case.out else case.inputs
        if not all(spec.is_native for spec in arrays):
            raise Declined("an array is byte-swapped or misaligned")
        try:
            dtype = self.dtype(case)
        except TypeError:
            raise Declined("a cast that can lose values") from None
        product = plain_product(network, case.inputs)
        if product and self.is_owner_as_fast(case, product):
            raise Declined("a plain matrix product, which its BLAS does as fast")
        places = None if case.out else view_places(network)
        layouts = _miniatures(network, arrays, must_show_layout=not case.out and places is None)
        if layouts is None:
            if places is not None:
                raise Declined(VIEW)
            return self._after_watching(case, network, dtype, label)

        miniatures = [self.zeros(layout) for layout in layouts]
        out = miniatures.pop() if case.out else None
        WITH_OWNERS.add(thread := threading.get_ident())
        try:
            model = self.rehearse(case, miniatures, out)
        except (ArithmeticError, AssertionError, LookupError, RuntimeError, TypeError, ValueError):
            raise Declined(f"{self.library} refuses its arguments") from None
        finally:
            WITH_OWNERS.discard(thread)
        if places is not None and case.scalars == (1, 0):
            return self._counted(self.view(places), label)
        return self._counted(self._imitate(case, network, dtype, model), label)

    def _imitate(
        self, case: Case, network: native.Network, dtype: str, model: Any
    ) -> native.Routine | Detour:
        output = case.out
        if output is None:
            layout = self.layout(model)
            if layout.dtype != dtype or len(layout.shape) != len(network.shape):
                raise Declined(f"{self.library} has a rule of its own for the result's type")
            output = miniature.enlarge(layout, network.shape)
        kernel = native.search(network, dtype, self.optimize(case)).bind(case.inputs, output)
        kernel.require_memory_with_output()
        return self.answer(case, kernel, model)

    def _after_watching(self, case: Case, network: native.Network, dtype: str, label: str) -> Any:
        """Where no miniature will do, the first call is the rehearsal."""
        first = self.hand_back("the first of its kind, to see its layout", label)
        later: Detour | None = None

        def detour(request: Request) -> Any:
            nonlocal later
            if later is not None:
                return later(request)
            result = first(request)
            try:
                later = self._counted(
                    _as_detour(self._imitate(case, network, dtype, result)), label
                )
            except (Declined, ValueError, MemoryError) as reason:
                later = self.hand_back(str(reason), label)
            return result

        return detour


def _miniatures(
    network: native.Network, arrays: list[native.Spec], must_show_layout: bool
) -> list[Layout] | None:
    """None if they would mislead, or if the axes are so short that they would be little smaller."""
    extents, terms = network.extents, network.inputs
    # Where there is a path to choose, the layouts along it may depend on which extent is larger.
    small = miniature.scale(extents, keeps_order=len(terms) > 2)
    products = math.prod([small[extent] for extent in extents])
    if products > max(_BRIEF, math.prod(extents) // _SMALLEST_WORTHWHILE_SAVING):
        return None
    layouts = [miniature.shrink(spec, small) for spec in arrays]
    if must_show_layout and len(network.output) > 1:
        return layouts if all(map(miniature.is_faithful, layouts, arrays, terms)) else None
    return layouts


def _as_detour(answer: native.Routine | Detour) -> Detour:
    if isinstance(answer, native.Routine):
        return lambda request: answer.call(request.operands, request.out, request.scalars)
    return answer
