"""Plans: a path and slices, fixed once and run many times."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from . import _arguments, _torch_loader, _types
from . import _einloom as native
from ._arguments import Equation, Optimize, Options, Precision
from ._block_sparse import BlockSparse
from ._call import Call, check_out, refuse_units
from ._einsum import einsum
from ._frameworks import TORCH, is_followed, result_framework, stands_in_for_tensor
from ._progress import Listener, listening
from ._recipe import Recipe, from_state
from ._symmetric import Symmetric, Symmetries, declare, unwrap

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
        self,
        recipe: Recipe,
        steps: native.NetworkPlan,
        specs: list[native.Spec] | None = None,
        symmetries: Symmetries = (),
    ) -> None:
        self._recipe = recipe
        self._steps = steps
        self._path = tuple(map(tuple, steps.path))
        self._specs = specs
        self._symmetries = symmetries

    @functools.cached_property
    def _kernels(self) -> native.FastPath:
        r, steps = self._recipe, self._steps

        def bind(inputs: Any, out: Any, _: Any, symmetries: Symmetries = ()) -> native.Kernel:
            r.check(inputs, out)
            return steps.bind(declare(inputs, symmetries), out, r.precision, r.conj)

        return native.FastPath(bind, calls=_KERNELS * math.ceil(len(r.shapes) / 4))

    def _planned_kernel(self) -> Any:
        """For the arrays that were planned for, or else for dense ones."""
        r = self._recipe
        specs = self._specs or [native.Spec(r.dtype, shape, r.device) for shape in r.shapes]
        return self._kernels.find(tuple(specs), None, (1, 0), self._symmetries)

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
        return int(self._planned_kernel().peak_bytes)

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
        count = len(self._recipe.shapes)
        if len(operands) != count:
            raise ValueError(f"plan: it takes {count} operands, not {len(operands)}")
        is_whole = slices is None and executor is None and comm is None
        is_usual = is_whole and not progress and type(operands[0]) is np.ndarray
        if is_usual and (result := self._kernels.call(operands, out, (1, 0), ())) is not None:
            return result

        if executor is not None and comm is not None:
            raise ValueError("plan: give an executor or a communicator, not both")
        if any(isinstance(operand, BlockSparse) for operand in (*operands, out)):
            raise TypeError("plan: it was made for dense operands, not for a BlockSparse")
        symmetries: Symmetries = ()
        if any(isinstance(operand, Symmetric) for operand in operands):
            operands, symmetries = unwrap(operands)
        may_record = is_whole and out is None
        if may_record and any(is_followed(x) or stands_in_for_tensor(x) for x in operands):
            return self._record(operands)
        if is_whole and not progress and not symmetries:
            result = _torch_loader.attempt(self._kernels, operands, out, (1, 0), ())
            if result is not None:
                return result
        ranges = None if slices is None else _ranges(slices, self.num_slices)
        with listening(progress, "contracting") as listener:
            if executor is None and comm is None:
                return self._run(operands, out, ranges, listener, symmetries)
            # A search by the clock gives each rank another plan.
            shared = self if comm is None else comm.bcast(self)
            return shared._share(operands, out, ranges, executor, comm, listener)

    def _run(
        self,
        operands: Sequence[Any],
        out: Any,
        ranges: Any,
        listener: Any,
        symmetries: Symmetries = (),
    ) -> Any:
        call = Call("plan", operands, out, may_be_lazy=True)
        kernel = self._kernels.find(tuple(call.inputs), call.target, (1, 0), symmetries)
        return call.run(kernel, slices=ranges, listener=listener)

    def _share(self, operands: Sequence[Any], out: Any, ranges: Any, *workers: Any) -> Any:
        from . import _distribute

        call = Call("plan", operands, out, may_be_lazy=True)
        self._recipe.check(call.inputs, call.target)
        spec = native.Spec(self._recipe.dtype, self._steps.network.shape, call.device)
        check_out("plan", call.target, spec.shape)
        ranges = [range(self.num_slices)] if ranges is None else ranges
        total = _distribute.sum_slices(self._run, operands, spec, ranges, *workers)
        return call.deliver(total, spec)

    def _record(self, operands: Sequence[Any]) -> Any:
        from . import _torch

        r = self._recipe
        options = Options(r.dtype, None, "safe", self._path, r.precision, r.memory_limit, r.conj)
        refuse_units("plan", operands, None)
        if any(stands_in_for_tensor(operand) for operand in operands):
            return _torch.hand_over_einsum(einsum, r.equation, operands, None, options)
        r.check_shapes([x.shape if hasattr(x, "shape") else np.shape(x) for x in operands])
        return _torch.einsum(r.equation, operands, options)

    def __str__(self) -> str:
        return str(self._planned_kernel())

    def __repr__(self) -> str:
        return (
            f"<einloom.Plan: {len(self._recipe.shapes)} operands, {self._recipe.dtype}, "
            f"{self.flops:.3g} flops, {self.num_slices} slices>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._recipe.to_state(self._steps)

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
    if type(operand) is tuple or not isinstance(operand, (tuple, list)):
        return type(operand) is tuple
    return all(hasattr(x, "__index__") and not getattr(x, "shape", ()) for x in operand)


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
        specs.update(zip(arrays, [array.spec for array in call.inputs], strict=True))
    if specs:
        dtype = _types.settle(operation, [specs[index] for index in sorted(specs)], None, dtype)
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


def _plan_sparse(
    equation: Equation, operands: Sequence[Any], options: Options, device: Any, *search: Any
) -> Plan:
    from ._sparse_plan import SparsePlan

    if device is not None and str(device) != "cpu":
        raise ValueError(f"plan: device is {device}, but block-sparse tensors work only on the CPU")
    dtype = options.dtype or "float32"  # which widens no other
    stand_ins = [np.broadcast_to(np.zeros((), dtype), x) if _is_shape(x) else x for x in operands]
    return SparsePlan(equation, stand_ins, options, *search)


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
            If one is a `BlockSparse`, the path is the best for its blocks, and there are no slices.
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
    if any(isinstance(operand, BlockSparse) for operand in operands):
        return _plan_sparse(
            equation, operands, options._replace(conj=flags), device, search_seconds, progress
        )
    symmetries: Symmetries = ()
    if any(isinstance(operand, Symmetric) for operand in operands):
        operands, symmetries = unwrap(operands)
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
    optimize, limit = options.optimize, options.memory_limit
    with listening(progress, "searching") as listener:
        steps = native.search(network, dtype, optimize, device, limit, search_seconds, listener)

    made = Plan.__new__(Plan)
    recipe = Recipe(equation, shapes, dtype, device, precision, limit, torch_rules, flags)
    made._start(recipe, steps, specs, symmetries)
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
    if any(isinstance(operand, BlockSparse) for operand in operands):
        made = _plan_sparse(equation, operands, options, None, None, False)
        return ["einsum_path", *made.path], str(made)
    specs, dtype = _describe("einsum_path", unwrap(operands)[0], None, None, shapes=False)
    network = native.network(equation, [spec.shape for spec in specs], may_sum_ellipsis=True)
    steps = native.search(network, dtype, options.optimize, specs[0].device)
    return ["einsum_path", *map(tuple, steps.path)], str(steps)
