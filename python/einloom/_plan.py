"""Plans: a path and slices, fixed once and run many times."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from . import _arguments, _kernels, _types
from . import _einloom as native
from ._arguments import Options
from ._call import Call, refuse_units
from ._einsum import Optimize, Precision, einsum
from ._frameworks import TORCH, is_followed, result_framework, stands_in_for_tensor
from ._progress import Listener, listening
from ._recipe import Recipe, from_state, to_state

# Kernels that a plan keeps, for operands of different strides.
_KERNELS = 8


class Plan:
    """An einsum with its shapes, type, path and slices fixed. `einloom.plan` makes one.

    Call it on operands of any strides, from any number of threads. It can be pickled, and printing
    it shows its steps.
    """

    __module__ = "einloom"

    def __init__(self) -> None:
        raise TypeError("a Plan is made by einloom.plan")

    def _start(
        self, recipe: Recipe, steps: native.NetworkPlan, specs: list[native.Spec] | None = None
    ) -> None:
        self._recipe = recipe
        self._steps = steps
        self._path = tuple(map(tuple, steps.path))
        self._specs = specs
        #: The signature of the last arrays that ran. NumPy arrays that have it need no checks.
        self._repeat: bytes | None = None

    @functools.cached_property
    def _kernel(self) -> Callable[[bytes], native.Kernel]:
        r = self._recipe
        bind = functools.partial(_kernels.bind, self._steps, precision=r.precision, conj=r.conj)
        return functools.lru_cache(_KERNELS)(bind)

    def _planned_kernel(self) -> native.Kernel:
        """For the arrays that were planned for, or else for dense ones."""
        r = self._recipe
        specs = self._specs or [native.Spec(r.dtype, shape, r.device) for shape in r.shapes]
        return self._kernel(_kernels.signature_of(specs, None))

    @property
    def path(self) -> list[tuple[int, ...]]:
        """The pairs of positions to contract, as opt_einsum lists them."""
        return list(self._path)

    @property
    def flops(self) -> float:
        """Twice the multiply-adds, over all slices."""
        return self._steps.flops

    @property
    def peak_bytes(self) -> int:
        """The memory of one run, beyond operands like the planned ones and the result."""
        return self._planned_kernel().peak_bytes

    @property
    def num_slices(self) -> int:
        """How many independent parts `memory_limit` has split the work into."""
        return self._steps.num_slices

    def __call__(
        self,
        *operands: Any,
        out: Any = None,
        slices: int | slice | Iterable[int] | None = None,
        executor: Any = None,
        comm: Any = None,
        progress: bool | Listener = False,
    ) -> Any:
        """Runs the plan.

        Args:
            operands: Of the planned shapes, and of types that the planned type holds.
            out: Receives the result, and is returned.
            slices: Sums only these of ``range(num_slices)``. Results for sets that cover each
                slice once add up to the whole.
            executor: A `concurrent.futures` executor or a Dask client, to share the slices among
                its workers.
            comm: An mpi4py communicator, to share the slices among its ranks. All of them call
                with the same operands, and all get the result.
            progress: True draws a bar on standard error. A function is called with the fraction
                done, and stops the work if it raises.
        """
        is_whole = slices is None and executor is None and comm is None
        if is_whole and not progress and operands and type(operands[0]) is np.ndarray:
            key = native.signature(operands, out)
            if key is not None and key == self._repeat:
                return self._kernel(key).call(operands, out, (1, 0))

        recipe = self._recipe
        if len(operands) != len(recipe.shapes):
            raise ValueError(f"plan: it takes {len(recipe.shapes)} operands, not {len(operands)}")
        if executor is not None and comm is not None:
            raise ValueError("plan: give an executor or a communicator, not both")
        if (
            is_whole
            and out is None
            and any(is_followed(x) or stands_in_for_tensor(x) for x in operands)
        ):
            return self._record(operands)
        ranges = None if slices is None else _ranges(slices, self.num_slices)
        with listening(progress, "contracting") as listener:
            if executor is not None or comm is not None:
                from . import _distribute

                return _distribute.run(self, operands, out, ranges, executor, comm, listener)
            return self._run(operands, out, ranges, listener)

    def _check_shapes(self, shapes: Iterable[Sequence[int]]) -> None:
        for index, (shape, planned) in enumerate(zip(shapes, self._recipe.shapes, strict=True)):
            if tuple(shape) != planned:
                raise ValueError(
                    f"plan: operand {index} has shape {tuple(shape)} but the plan is for {planned}"
                )

    def _begin(self, operands: Sequence[Any], out: Any) -> Call:
        call = Call("plan", operands, out, may_be_lazy=True)
        self._check_shapes(array.shape for array in call.inputs)
        call.settle(self._recipe.dtype)
        return call

    def _run(
        self,
        operands: Sequence[Any],
        out: Any,
        ranges: Sequence[range] | None,
        listener: Listener | None,
    ) -> Any:
        call = self._begin(operands, out)
        key = _kernels.signature_of(call.inputs, call.target)
        kernel = self._kernel(key)
        self._repeat = key
        return _kernels.run(kernel, call, slices=ranges, listener=listener)

    def _record(self, operands: Sequence[Any]) -> Any:
        from . import _torch

        r = self._recipe
        options = Options(r.dtype, None, "safe", self._path, r.precision, r.memory_limit, r.conj)
        refuse_units("plan", operands, None)
        if any(stands_in_for_tensor(operand) for operand in operands):
            return _torch.hand_over_einsum(einsum, r.equation, operands, None, options, 1, 0)
        self._check_shapes([x.shape if hasattr(x, "shape") else np.shape(x) for x in operands])
        return _torch.einsum(r.equation, operands, options, 1)

    def __str__(self) -> str:
        return str(self._planned_kernel())

    def __repr__(self) -> str:
        return (
            f"<einloom.Plan: {len(self._recipe.shapes)} operands, {self._recipe.dtype}, "
            f"{self.flops:.3g} flops, {self.num_slices} slices>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return to_state(self._recipe, self._steps)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(*from_state(state))


def _ranges(slices: Any, count: int) -> list[range]:
    """Rising ranges of existing slices."""
    if isinstance(slices, slice):
        slices = range(count)[slices]
    if isinstance(slices, range):
        for end in (slices[0], slices[-1]) if slices else ():
            _arguments.integer(end, "plan: a slice", count)
        rising = slices if slices.step > 0 else slices[::-1]
        return [range(rising[0], rising[-1] + 1, min(rising.step, count))] if rising else []
    listed = slices if _arguments.is_list(slices) else [slices]
    ranges: list[range] = []
    for number in sorted(_arguments.integer(each, "plan: a slice", count) for each in listed):
        if ranges and number < ranges[-1].stop:
            raise ValueError(f"plan: slice {number} is given twice")
        start = ranges.pop().start if ranges and number == ranges[-1].stop else number
        ranges.append(range(start, number + 1))
    return ranges


def _is_shape(operand: Any) -> bool:
    return type(operand) is tuple or (
        isinstance(operand, (tuple, list))
        and all(
            hasattr(entry, "__index__") and not getattr(entry, "shape", ()) for entry in operand
        )
    )


def _describe(
    operation: str, operands: Sequence[Any], dtype: str | None, device: str | None, shapes: bool
) -> tuple[list[native.Spec], str]:
    """A description of each array or shape, with nothing kept alive, and the type to compute in."""
    specs: dict[int, native.Spec] = {}
    arrays = {}
    for index, operand in enumerate(operands):
        if is_followed(operand):
            from . import _torch

            specs[index] = _torch.describe(operand)
        elif not (shapes and _is_shape(operand)):
            arrays[index] = operand
    if arrays:
        call = Call(operation, list(arrays.values()), None, may_be_lazy=True)
        described, _ = native.read_signature(_kernels.signature_of(call.inputs, None))
        specs.update(zip(arrays, described, strict=True))
    if specs:
        dtypes = [specs[index].dtype for index in sorted(specs)]
        dtype = _types.settle(operation, dtypes, None, dtype, "safe")
        found, *others = sorted({spec.device for spec in specs.values()})
        if others:
            raise ValueError(f"{operation}: the arrays are on both {found} and {others[0]}")
        if device is not None and native.Spec(dtype, (), device).device != found:
            raise ValueError(f"{operation}: device is {device} but the arrays are on {found}")
        device = found
    dtype = dtype or "float64"
    return [
        specs.get(index) or native.Spec(dtype, operand, device or "cpu")
        for index, operand in enumerate(operands)
    ], dtype


def plan(
    equation: Any,
    /,
    *arrays_or_shapes: Any,
    optimize: Optimize = True,
    memory_limit: int | None = None,
    search_seconds: float | None = None,
    dtype: Any = None,
    device: Any = None,
    precision: Precision = "standard",
    progress: bool | Listener = False,
    conj: Sequence[bool] | None = None,
) -> Plan:
    """Finds the order of an einsum's steps, and slices it to fit a memory limit.

    Args:
        equation: As for `einsum`.
        arrays_or_shapes: A tuple, or a list of integers, is a shape. The plan keeps no array.
        optimize: As for `einsum`.
        memory_limit: Bytes for everything but the operands and the result.
        search_seconds: Searches for this long. Without it the search is counted in steps, and
            finds the same path every time.
        dtype: The type to compute in: by default the arrays' promoted type, or else float64.
        device: "cpu", "cuda" or "cuda:1": by default the arrays' device, or else the CPU.
        precision: As for `einsum`.
        progress: True draws a bar during a long search. A function is called with the fraction.
        conj: As for `einsum`. Every call of the plan conjugates those operands.

    Raises:
        ValueError: The equation, a shape or the path is wrong, or the limit cannot be met.
    """
    equation, operands = _arguments.split(equation, arrays_or_shapes)
    options = _arguments.options(dtype, None, "safe", optimize, precision, memory_limit)
    flags = _arguments.flags(conj, len(operands))
    if search_seconds is not None and not (
        isinstance(search_seconds, Real) and 0 <= float(search_seconds) < math.inf
    ):
        raise ValueError(f"plan: search_seconds is {search_seconds!r}, not a length of time")
    # Shapes alone on the CPU leave nothing to describe or to refuse, so kernels can wait.
    if device is None and precision == "standard" and set(map(type, operands)) == {tuple}:
        specs, shapes, torch_rules = None, operands, options.sums_ellipsis
        dtype, device = options.dtype or "float64", "cpu"
    else:
        where = None if device is None else str(device)
        specs, dtype = _describe("plan", operands, options.dtype, where, shapes=True)
        shapes, device = tuple(spec.shape for spec in specs), specs[0].device
        torch_rules = options.sums_ellipsis or result_framework(operands) is TORCH
    network = native.network(equation, shapes, torch_rules)
    limit = options.memory_limit
    with listening(progress, "searching") as listener:
        steps = native.search(network, dtype, options.optimize, limit, search_seconds, listener)

    made = Plan.__new__(Plan)
    recipe = Recipe(equation, shapes, dtype, device, precision, limit, torch_rules, flags)
    made._start(recipe, steps, specs)
    if specs:
        made._planned_kernel()
    return made


def einsum_path(
    equation: Any, /, *operands: Any, optimize: Optimize = True
) -> tuple[list[Any], str]:
    """Finds the order of an einsum's steps, as `numpy.einsum_path` does.

    Returns:
        The path, as ``["einsum_path", (0, 1), ...]``, which `einsum` and `numpy.einsum` take for
        `optimize`; and a description of its steps.
    """
    equation, operands = _arguments.split(equation, operands)
    options = _arguments.options(None, None, "safe", optimize, "standard", None)
    specs, dtype = _describe("einsum_path", operands, None, None, shapes=False)
    network = native.network(equation, [spec.shape for spec in specs], may_sum_ellipsis=True)
    steps = native.search(network, dtype, options.optimize, None)
    return ["einsum_path", *map(tuple, steps.path)], str(steps)
