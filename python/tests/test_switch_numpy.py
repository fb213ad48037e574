"""Under the switch, NumPy's functions do what they did: the owner is the oracle."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import einloom
from strategies import SEEDS, einsums, examples
from support import awkward_copies, scattered, small_integers, tangled
from switching import assert_same, is_served

TYPES = ["f8", "f8", "f4", "c16", "i8", "i1", "?"]


@examples(500)
@given(
    einsums(),
    SEEDS,
    st.sampled_from([False, False, True, "optimal"]),
    st.sampled_from([{}] * 4 + [{"order": x} for x in "CFA"] + [{"dtype": complex}]),
    st.sampled_from([{}] * 4 + [{"casting": x} for x in ("no", "unsafe")]),
)
def test_random_einsums(case, seed, optimize, options, casting):
    (equation, shapes), rng = case, np.random.default_rng(seed)
    dtypes = rng.choice(TYPES, len(shapes)) if seed % 3 == 0 else [rng.choice(TYPES)] * len(shapes)
    operands = [
        tangled(rng, shape, dtype)
        if seed % 5 == 0
        else scattered(rng, small_integers(rng, shape, dtype))
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    served = is_served(
        lambda: np.einsum(equation, *operands, optimize=optimize, **options, **casting), operands
    )
    has_diagonal = any(term.count(x) > 1 for term in re.split(",|->", equation) for x in "abcAB")
    is_odd = has_diagonal or "..." in equation or any(0 in shape for shape in shapes)
    assert served or seed % 3 == 0 or options or optimize or is_odd


@examples(150)
@given(st.data(), SEEDS)
def test_random_tensordots(data, seed):
    rng = np.random.default_rng(seed)
    extents = st.lists(st.sampled_from([2, 3, 5, 1, 0]), max_size=2)
    left, shared, right = data.draw(extents), data.draw(extents), data.draw(extents)
    shapes = shared + left, shared + right
    orders = [rng.permutation(len(shape)) for shape in shapes]
    a, b = (
        scattered(rng, small_integers(rng, shape, rng.choice(TYPES)).transpose(order))
        for shape, order in zip(shapes, orders, strict=True)
    )
    axes = [np.argsort(order)[: len(shared)] for order in orders]
    assert is_served(lambda: np.tensordot(a, b, axes))
    assert is_served(lambda: np.tensordot(a, b, axes=[x.tolist() for x in axes]))


def test_other_forms_of_call_are_served(rng):
    a, b = small_integers(rng, (3, 4)), small_integers(rng, (4, 5))
    for call in [
        lambda: np.einsum(a, [0, 1], b, [1, 2]),
        lambda: np.einsum(a, [..., 1], b, [1, 2], [2, ...]),
        lambda: np.einsum(",ij,j", 2, a, [1, 2, 3, 4]),
        lambda: np.einsum(np.float32(2), [], a, [0, 1], [1]),
        lambda: np.einsum("ij,jk", a, b, out=np.zeros((5, 3), complex).T),
        lambda: np.einsum("ij,jk,lk", a, b, b, optimize=["einsum_path", (1, 2), (0, 1)]),
        lambda: np.einsum("ij,jk,lk", a, b, b, optimize=("greedy", 10)),
        lambda: np.tensordot(a=a, b=b, axes=1),
        lambda: np.tensordot(a.tolist(), b, (range(1, 2), np.int64(0))),
        lambda: np.linalg.tensordot(a, a),
    ]:
        assert is_served(call)


def test_a_diagonal_whose_stride_a_miniature_would_misplace():
    for n, m in np.ndindex(4, 4):
        windows = np.lib.stride_tricks.as_strided(np.arange(99.0), (4, 4, 3), (8 * n, 8 * m, 40))
        is_served(lambda x=windows: np.einsum("iij,k->jik", x, np.ones(2)))


def test_the_layout_of_an_empty_sum():
    for strides in (8, 8, 0, 0), (8, 8, 8, 8), (16, 8, 4, 4):
        empty = np.lib.stride_tricks.as_strided(np.ones(9), (2, 1, 0, 0), strides)
        is_served(lambda x=empty: np.einsum("...,...bb", np.ones(2), x))


def test_a_given_path_is_followed():
    large, small = np.full((2, 2), 1e200), np.full((2, 2), 1e-200)
    for first, is_finite in ((1, 2), True), ((0, 1), False):
        with einloom.accelerate("numpy") as switch:
            path = ["einsum_path", first, (0, 1)]
            result = np.einsum("ij,jk,kl", large, large, small, optimize=path)
        assert switch.served == 1 and np.isfinite(result).all() == is_finite


def test_out_may_be_an_operand(rng):
    a = small_integers(rng, (40, 40))
    assert is_served(lambda: np.einsum("ij,jk->ki", x := a.copy(), a, out=x))


class Tagged(np.ndarray):
    pass


def test_what_would_differ_is_handed_back(rng):
    a = small_integers(rng, (3, 3))
    full = np.full((3, 3), 100, "i1")
    for call in [
        lambda: np.einsum("ij,jk", a.astype(object), a),
        lambda: np.einsum("ij,jk", a.astype(np.longdouble), a),
        lambda: np.einsum("ij->ji", a.view(Tagged)),
        lambda: np.einsum("ij,jk", np.ma.masked_less(a, 0), a, optimize=True),
        lambda: np.einsum("ij,jk", a / 3, a, dtype="i4", casting="unsafe"),
        lambda: np.einsum("ij,jk", a / 3, a, out=np.zeros((3, 3), "f4"), casting="same_kind"),
        lambda: np.einsum("ij,jk,kl", full, full, a, optimize=True),
        lambda: np.tensordot(a.astype(ml_dtypes.bfloat16), a.astype(ml_dtypes.bfloat16), 1),
        *[lambda x=x: np.einsum("ij->i", x) for x in list(awkward_copies(a))[:2]],
    ]:
        assert not is_served(call)


def test_a_large_product_that_blas_takes_as_it_is_goes_back(rng):
    a = small_integers(rng, (32, 32, 1024), "f4")
    assert not is_served(lambda: np.tensordot(a, a, (2, 2)))
    assert is_served(lambda: np.tensordot(a, a.transpose(1, 0, 2), (2, 2)))
    assert is_served(lambda: np.einsum("abk,cdk", a, a))


def test_errors_are_the_owners(rng):
    a = small_integers(rng, (3, 4))
    frozen = np.broadcast_to(0.0, (3, 3))
    for call in [
        lambda: np.einsum(),
        lambda: np.einsum("ij"),
        lambda: np.einsum(a),
        lambda: np.einsum("ij,jk", a, a),
        lambda: np.einsum("αβ,γβ", a, a),
        lambda: np.einsum("01,21", a, a),
        lambda: np.einsum(a, [0, 60]),
        lambda: np.einsum(a, [0, 1.0]),
        lambda: np.einsum("...j->j", a),
        lambda: np.einsum("ij,kj", a, a, alpha=2),
        lambda: np.einsum("ij,kj", a, a, optimize="dp", order="Z"),
        lambda: np.einsum("ij,kj", a, a, out=frozen),
        lambda: np.einsum("ij,kj", a, a, out=np.zeros((3, 4))),
        lambda: np.einsum("ij,kj", a, a, out=[]),
        lambda: np.einsum("ij,kj", a, a.astype("f4"), casting="no"),
        lambda: np.einsum("ij,i", a, [1, [2], 3]),
        lambda: np.tensordot(a, a, 1),
        lambda: np.tensordot(a, a, ([0, 0], [0, 0])),
        lambda: np.tensordot(a, a, 3),
        lambda: np.tensordot(a, a, (5, 0)),
    ]:
        with pytest.raises((IndexError, TypeError, ValueError)):
            call()
        assert not is_served(call)


def test_an_overflow_raises_if_the_program_asks():
    huge = np.full((2, 2), 1e200)
    with np.errstate(over="raise"):
        assert not is_served(lambda: np.tensordot(huge, huge, 1))
        assert not is_served(lambda: np.einsum("ij,jk", huge, huge, optimize=True))


def test_arrays_of_other_libraries_keep_their_own_functions():
    class Duck:
        def __array_function__(self, function, types, arguments, keywords):
            return function

    einsum, signature = np.einsum, inspect.signature(np.einsum)
    with einloom.accelerate("numpy"):
        assert np.einsum("i,i", Duck(), Duck()) is einsum
        assert pickle.loads(pickle.dumps(np.einsum)) is einsum
        assert inspect.signature(np.einsum) == signature


def test_a_call_with_too_many_axes_to_rehearse_is_served_the_second_time(rng):
    state, gate = small_integers(rng, (2,) * 17), small_integers(rng, (2, 2))
    labels = list(range(17))

    def call():
        return np.einsum(state.T, labels, gate, [20, 3], [20 if x == 3 else x for x in labels])

    expected = call()
    with einloom.accelerate("numpy") as switch:
        for _ in range(3):
            assert_same(call(), expected)
    assert (switch.served, switch.handed_back) == (2, 1)


def test_small_shapes_that_never_recur_stop_being_planned():
    a = np.ones((50, 50))
    with einloom.accelerate("numpy") as switch:
        for m, n in np.ndindex(50, 50):
            assert_array_equal(np.tensordot(a[:m, :n], a[:n, :1], 1), np.full((m, 1), n))
        assert 500 < switch.served < 1500 and "too rare" in str(switch)
        before = switch.served
        for _ in range(20):
            np.tensordot(a[:49, :49], a[:49, :1], 1)
        assert switch.served > before + 10


def test_numpys_own_tests_pass_and_are_mostly_served(tmp_path):
    files = [
        "_core/tests/test_einsum.py",
        "_core/tests/test_numeric.py",
        "linalg/tests/test_linalg.py",
    ]
    options = ["-q", "-c", "/dev/null", "-p", "no:cacheprovider", "-k", "einsum or tensordot"]
    paths = [Path(np.__file__).parent / file for file in files]
    command = [sys.executable, "-m", "einloom", "--profile", "-m", "pytest", *options, *paths]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and re.search(r"\d\d passed", run.stdout), run.stdout
    served, handed_back = (
        int(re.search(rf"(\d+) .*%  {row}\n", run.stderr)[1]) for row in ("served", "handed back")
    )
    assert served >= 0.6 * (served + handed_back) > 1000
