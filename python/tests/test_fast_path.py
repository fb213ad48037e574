"""A repeated call is remembered. It must never be taken for one that only looks like it."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import einloom
from einloom import _einloom as native
from strategies import SEEDS, examples
from support import scattered, small_integers

SCALARS = [0, 1, 2, -1.0, 0.5, 1j, np.float32(2), np.int8(3), True]


@examples(40)
@given(SEEDS, st.sampled_from([np.asarray, torch.from_numpy]))
def test_calls_that_differ_in_one_thing(seed, convert):
    rng = np.random.default_rng(seed)
    arrays = [scattered(rng, small_integers(rng, (4, 4), t), (1, 2)) for t in ("f8", "f8", "c16")]
    for _ in range(30):
        x, y = (arrays[i] for i in rng.integers(3, size=2))
        s, t = (SCALARS[i] for i in rng.integers(len(SCALARS), size=2))
        flips, negates, multiplies = rng.integers(2, size=3)
        a, b = convert(x), convert(y)
        term, seen = ("ji", x.T) if flips else ("ij", x)
        unary, mapped = ("neg", -seen) if negates else ("identity", seen)
        op, join = ("mul", np.multiply) if multiplies else ("add", np.add)

        result = einloom.elementwise(
            f"{term},ij->ij", a, b, unary=[unary, "identity"], binary=op, scale=[s, t]
        )
        assert_array_equal(result, join(s * mapped, t * y))
        result = einloom.reduce(f"{term}->i", a, op, unary, s)
        assert_array_equal(result, s * join.reduce(mapped, 1))
        assert_array_equal(einloom.einsum(f"{term},jk", a, b, alpha=s), s * seen @ y)
        assert_array_equal(einloom.tensordot(a, b, [[1 - flips], [0]]), seen @ y)


def test_equal_settings_of_other_types_are_told_apart():
    a = np.ones((2, 2), "f4")
    for dtype in [float, np.float32, "f8", np.dtype("c8"), complex, None] * 2:
        assert einloom.einsum("ij,jk", a, a, dtype=dtype).dtype == (dtype or a.dtype)
    einloom.tensordot(a, a, 1)
    with pytest.raises(TypeError, match="not an integer"):
        einloom.tensordot(a, a, 1.0)


def test_a_list_that_has_changed_is_read_again():
    a, unary = np.array([-2.0]), ["abs"]
    assert einloom.elementwise("i->i", a, unary=unary) == 2
    unary[0] = "relu"
    assert einloom.elementwise("i->i", a, unary=unary) == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda a, out, n: einloom.einsum("i,i->i", a, a, out=out, alpha=n),
        lambda a, out, n: einloom.reduce("i->i", a, out=out, alpha=n),
        lambda a, out, n: einloom.elementwise("i->i", a, out=out, scale=n),
    ],
)
def test_a_repeat_is_still_checked(call):
    a, out = np.ones(3, "i4"), np.zeros(3, "i4")
    assert_array_equal(call(a, out, 2.0), 2)
    with pytest.raises((TypeError, ValueError), match=r"^(einsum|reduce|elementwise): .*2\.5"):
        call(a, out, 2.5)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        call(a, out, 3.0)
    assert_array_equal(out, 2)


def test_tensors_are_recorded_only_when_autograd_wants_it():
    a = torch.ones(3, 3)
    for wants, is_enabled in list(itertools.product([False, True], repeat=2)) * 2:
        with torch.set_grad_enabled(is_enabled):
            result = einloom.einsum("ij,jk", a.requires_grad_(wants), a)
        assert result.requires_grad == (wants and is_enabled)
    with pytest.raises(ValueError, match="requires a gradient"):
        einloom.reduce("ij->i", a)


def test_repeats_on_tensors_with_a_plan_or_an_out_skip_the_general_route(monkeypatch):
    a, out = torch.ones(3, 3), torch.zeros(3, 3)
    plan = einloom.plan("ij,jk", a, a)
    monkeypatch.setattr(einloom._call.Call, "__init__", None)
    assert (plan(a, a) == 3).all()
    for call, value in [
        (lambda: plan(a, a, out=out), 3),
        (lambda: einloom.einsum("ij,jk", a, a, out=out, beta=1), 6),
        (lambda: einloom.tensordot(a, a, 1, out=out), 3),
        (lambda: einloom.elementwise("ij,ji->ij", a, out, out=out), 4),
    ]:
        version = out._version
        assert call() is out and (out == value).all() and out._version > version


def test_a_plan_may_be_compiled_before_it_has_a_fast_path():
    plan = einloom.plan("ij,jk", (3, 3), (3, 3), dtype="float32")
    compiled = torch.compile(lambda x: plan(x, x), fullgraph=True, backend="eager")
    assert (compiled(torch.ones(3, 3)) == 3).all()


def test_a_gradient_has_the_layout_of_its_operand():
    a = torch.rand(3, 4, 5).permute(2, 0, 1).requires_grad_()
    (gradient,) = torch.autograd.grad(einloom.einsum("ijk,kl", a, torch.ones(4, 2)).sum(), a)
    assert gradient.stride() == a.stride() and (gradient == 2).all()


def test_paths_and_answers_are_cached_until_the_cache_is_emptied():
    def look_up(strides):
        specs = [native.Spec("float64", (2, 2), "cpu", strides)] * 3
        answer = fast.find((), None, (), torch.Size([2]), torch.float32, 1j)
        return native.kernel("ij,jk,kl", specs, None, "float64").plan, answer

    fast = native.FastPath(lambda *_: object())
    first = look_up((2, 1))
    assert look_up((2, 1)) == look_up((1, 2)) == first
    einloom.empty_cache()
    assert not set(look_up((2, 1))) & set(first)
