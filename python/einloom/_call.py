"""The arrays of one call, from whichever libraries: in and out."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import _einloom as native
from . import _types, _units
from ._frameworks import DLPACK, NUMPY, TORCH, Framework, framework_of, result_framework

CPU_STREAM = native.Stream("cpu")

#: Given a fast path and its arguments: the result if they are tensors that it can take, or None.
#: `_torch_fast` sets it once the program has imported PyTorch.
on_tensors: Callable[..., Any] = lambda *_: None  # noqa: E731


@contextlib.contextmanager
def speaking_as(operation: str) -> Iterator[None]:
    """Errors open with the name that the user called, not with that of the native part."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"{operation}:{str(error).partition(':')[2]}") from None


def refuse_units(operation: str, operands: Sequence[Any], out: Any) -> None:
    for index, operand in enumerate([*operands, out]):
        if framework_of(operand) is not TORCH and _units.unit_of(operand) is not None:
            which = f"operand {index}" if index < len(operands) else "out"
            _units.refuse(f"{operation}: {which}", operand)


def settle(
    operation: str,
    inputs: Sequence[native.Spec],
    out: native.Spec | None,
    dtype: str | None = None,
    casting: str = "safe",
    factors: Sequence[Any] = (),
    beta: Any = 0,
) -> str:
    """Gives the type to compute in. `factors` scale the operands, and `beta` scales `out`."""
    what = f"{operation}: a scalar"
    _units.refuse(what, beta)
    is_complex = sum(_types.has_imaginary_part(what, factor) for factor in factors) > 0
    if out is None and beta != 0:
        raise ValueError(f"{operation}: beta scales out, but there is no out")
    dtypes = [spec.dtype for spec in inputs]
    return _types.settle(operation, dtypes, out.dtype if out else None, dtype, casting, is_complex)


def check_out(operation: str, out: native.Spec | None, shape: tuple[int, ...]) -> None:
    if out and out.shape != shape:
        raise ValueError(f"{operation}: the result has shape {shape} but out has {out.shape}")


class Call:
    """Use it in this order: construct, `settle`, `output`, do the work on `stream`, `finish`."""

    def __init__(
        self, operation: str, operands: Sequence[Any], out: Any, may_be_lazy: bool = False
    ) -> None:
        """With `may_be_lazy`, the caller heeds `sign`, and each `conjugate` and `is_native`."""
        self._operation = operation
        arrays = [*operands] if out is None else [*operands, out]
        refuse_units(operation, operands, out)
        self.framework = result_framework(arrays)
        frameworks = [framework_of(array) for array in arrays]
        leader = arrays[frameworks.index(self.framework)] if self.framework is not NUMPY else None
        self._handle = self.framework.stream(leader)
        # Another library may free or overwrite its array as soon as we return.
        self._must_wait = not self.framework.is_stream_ordered or len(set(frameworks)) > 1

        self.sign = 1
        self.inputs: list[native.Array] = []
        for index, (framework, operand) in enumerate(zip(frameworks, operands, strict=False)):
            plain, array = self._borrow(f"operand {index}", framework, operand, may_be_lazy)
            self.inputs.append(array)
            if framework.is_negated(plain):
                self.sign = -self.sign

        self._out = out
        self._result: Any = None
        #: Where the work writes, once that is known.
        self.target: native.Array | None = None
        if out is not None:
            self._borrow_out(frameworks[-1], may_be_lazy and frameworks[-1] is NUMPY)

        self.device = self.inputs[0].device
        for index, each in enumerate([*self.inputs, self.target]):
            if each is not None and each.device != self.device:
                which = f"operand {index}" if index < len(operands) else "out"
                raise ValueError(
                    f"{operation}: operand 0 is on {self.device} but {which} is on {each.device}"
                )
        on_cpu = self.device == "cpu"
        self.stream = CPU_STREAM if on_cpu else native.Stream(self.device, self._handle)

    def _borrow(
        self, what: str, framework: Framework, operand: Any, may_be_lazy: bool
    ) -> tuple[Any, native.Array]:
        borrow = framework.borrow_to_write if what == "out" else framework.borrow
        try:
            plain = framework.plain(framework.adopt(operand), may_be_lazy)
            try:
                return plain, borrow(plain, self._handle)
            except ValueError:
                if framework is not TORCH:
                    raise
            plain = plain.clone()  # It is misaligned, or is a tensor of zeros with no memory.
            return plain, borrow(plain, self._handle)
        except (BufferError, TypeError, ValueError) as error:
            if framework is DLPACK and hasattr(operand, "__array__") and what != "out":
                return self._borrow(what, NUMPY, operand, may_be_lazy)
            kind = ValueError if isinstance(error, ValueError) else TypeError
            raise kind(f"{self._operation}: {what}: {error}") from None

    def _borrow_out(self, framework: Framework, may_be_lazy: bool) -> None:
        out = self._out
        if not framework.is_mutable or (framework is NUMPY and not isinstance(out, np.ndarray)):
            raise TypeError(f"{self._operation}: out cannot be a {type(out).__name__}")
        self._result, self.target = self._borrow("out", framework, out, may_be_lazy)
        if not self.target.writable or (framework is NUMPY and not out.flags.writeable):
            raise ValueError(f"{self._operation}: out is read-only")

    def settle(
        self,
        dtype: str | None = None,
        casting: str = "safe",
        factors: Sequence[Any] = (),
        beta: Any = 0,
    ) -> str:
        return settle(self._operation, self.inputs, self.target, dtype, casting, factors, beta)

    def check_out(self, spec: native.Spec) -> None:
        check_out(self._operation, self.target, spec.shape)

    def output(self, spec: native.Spec) -> native.Array:
        """Where to write a result like `spec`: `out`, a stand-in for it, or a new array."""
        self.check_out(spec)
        if self.target is None:
            try:
                self._result = self.framework.new(spec, self.stream)
            except TypeError as error:
                raise TypeError(f"{self._operation}: {error}") from None
            is_ours = isinstance(self._result, native.Array)
            self.target = (
                self._result if is_ours else self.framework.borrow(self._result, self._handle)
            )
        return self.target

    def deliver(self, value: Any, spec: native.Spec) -> Any:
        """`output` and `finish`, for a result that was computed elsewhere."""
        _, array = self._borrow("the result", framework_of(value), value, may_be_lazy=True)
        target = self.output(spec)
        if target.is_native:
            labels = range(len(spec.shape))
            term = (array, labels, "conj" if array.conjugate else "identity")
            copy = native.elementwise([term], (target, labels, "identity"), [], False, self.stream)
            copy.call((array,), target, (1,))
        else:
            self._out[...] = value
        return self.finish()

    def finish(self) -> Any:
        """What the caller returns."""
        if self._must_wait and self.device != "cpu":
            self.stream.synchronize()
        if self._out is None:
            return self.framework.finish(self._result)
        if self._result is not self._out:
            self._out[...] = self._result
        framework_of(self._out).mark_written(self._out)
        return self._out
