"""Operands that are converted on their way to the arithmetic, or from it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import einloom
from einloom import einsum
from strategies import SEEDS, einsums, examples
from support import WATCHING_MEMORY, awkward_copies, run_python, scattered, small_integers, tangled

TYPES = st.sampled_from(["f8", "f4", "c16", "c8", "f2", "i8", "i2", "u1", "?"])

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


@pytest.mark.parametrize(
    ("signal", "kernel"), [("f4", "f8"), ("u1", "f4"), ("f2", "f2"), ("i2", "i2"), ("f8", "c16")]
)
def test_sliding_windows(rng, signal, kernel):
    windows, weights = (
        sliding_window_view(np.arange(4).astype(signal), 2),
        np.array([1, 10], kernel),
    )
    assert einsum("ik,k->i", windows, weights).tolist() == [10, 21, 32]
    patches = sliding_window_view(small_integers(rng, (40, 50), signal), (3, 3))
    weights = small_integers(rng, (3, 3), kernel)
    assert_array_equal(einsum("ijkl,kl", patches, weights), np.einsum("ijkl,kl", patches, weights))


@examples(400)
@given(einsums(extents=(2, 3, 1, 19)), st.lists(TYPES, min_size=4, max_size=4), SEEDS)
def test_tangled_strides_of_any_types(case, dtypes, seed):
    equation, shapes = case
    rng = np.random.default_rng(seed)
    operands = [
        tangled(rng, s, t.replace("f2", "f4")) for s, t in zip(shapes, dtypes, strict=False)
    ]
    expected = np.einsum(equation, *[x.copy() for x in operands])
    assert_array_equal(einsum(equation, *operands), expected, strict=True)


def in_any_encoding(rng, array):
    return [scattered(rng, array), *awkward_copies(array)][rng.integers(4)]


def cast(array, dtype):
    """Between floats and unsigned integers, NumPy leaves negative values undefined."""
    array = np.asarray(array)
    is_undefined = np.dtype(dtype).kind == "u" and array.dtype.kind in "fc"
    return (np.clip(array.real.astype("f8"), 0, 255) if is_undefined else array).astype(dtype)


@examples(700)
@given(
    st.sampled_from(["ij,jk->ik", "ij,j->i", "ij->ji", "ij,ij->", "ij,jk,kl->li", "ii,jk->k"]),
    st.lists(TYPES, min_size=5, max_size=5),
    st.sampled_from([None, 0, 3000, 40_000]),
    SEEDS,
)
def test_any_casts_and_encodings_in_parts(equation, dtypes, limit, seed):
    rng = np.random.default_rng(seed)
    dtype, out_type, *types = dtypes
    terms = equation.split("->")[0].split(",")
    extents = dict(zip("ijkl", rng.choice([1, 2, 37, 70, 131], 4), strict=True))
    arrays = [
        small_integers(rng, [extents[x] for x in term], t)
        for term, t in zip(terms, types, strict=False)
    ]
    # Few enough terms that no sum leaves the range of the narrowest type.
    arrays = [x * (rng.random(x.shape) < 4 / max(x.shape)) for x in arrays]
    operands = [in_any_encoding(rng, x) for x in arrays]
    if limit == 0 and equation in ("ij,jk,kl->li", "ii,jk->k"):  # These have intermediates.
        limit = 1000
    options = {"dtype": dtype, "casting": "unsafe", "memory_limit": limit}

    expected = np.einsum(equation, *[cast(x, dtype) for x in arrays], optimize=len(terms) > 2)
    assert_array_equal(einsum(equation, *operands, **options), expected, strict=True)
    out = in_any_encoding(rng, np.ones(expected.shape, out_type))
    assert einsum(equation, *operands, out=out, **options) is out
    assert_array_equal(out, cast(expected, out_type))


@pytest.mark.parametrize("limit", [None, 20_000])
@pytest.mark.parametrize("out_type", ["f4", "f8", "c16", "i8"])
def test_beta_and_alpha_with_a_converted_output(rng, out_type, limit):
    a, b, c = (small_integers(rng, (90, 90)) for _ in range(3))
    for equation, operands, product in [
        ("ij,jk", (a, b), a @ b),
        ("ij,jk,kl", (a, b, c), a @ b @ c),
        ("ij,jk", (a[:, :0], b[:0]), 0),
    ]:
        for alpha in (2, 0):
            for out in awkward_copies(c.astype(out_type)):
                options = {"dtype": "f8", "casting": "unsafe", "memory_limit": limit}
                einsum(equation, *operands, out=out, alpha=alpha, beta=3, **options)
                assert_array_equal(out, alpha * product + 3 * c)


@pytest.mark.parametrize("limit", [None, 0])
def test_a_converted_output_may_overlap_its_inputs(rng, limit):
    a = small_integers(rng, (150, 150))
    for x in awkward_copies(a):
        assert_array_equal(einsum("ij,kj->ki", x, x, out=x, memory_limit=limit), a @ a.T)
    native = a.copy()
    swapped = native.view(">f8")
    assert_array_equal(einsum("ij,jk", native, a, out=swapped, memory_limit=limit), a @ a)


def test_a_sum_of_many_parts_does_not_drift():
    tenths = np.full(20_000_000, 0.1, ">f4")
    assert_allclose(einsum("i->", tenths, memory_limit=0), 2e7 * float(tenths[0]), rtol=3e-6)


def test_plans_convert_whole_and_by_slices(rng):
    a = small_integers(rng, (60, 60), "i2")
    plan = einloom.plan("ij,jk,ki->k", a, a, a, memory_limit=2000)
    expected = np.einsum("ij,jk,ki->k", a, a, a)
    swapped = a.astype(">i2")
    assert plan.num_slices > 1
    assert_array_equal(sum(plan(swapped, a, a, slices=i) for i in range(plan.num_slices)), expected)
    assert_array_equal(plan(swapped, a, swapped, out=np.empty(60, ">f8")), expected)
    # The sum wraps in the plan's type, however wide the output.
    wrapping = einloom.plan("ij,jk,ki->", a, a, a, memory_limit=2000)
    ones = np.ones_like(a)
    assert wrapping(ones, ones, ones, out=np.empty((), "i8")) == np.int64(60**3).astype("i2")


def test_many_converted_operands_are_not_sliced_for_it():
    swapped = np.eye(200, dtype=">f8")
    chain = [part for i in range(40) for part in (swapped, [i, i + 1])]
    assert_array_equal(einsum(*chain, np.arange(200), [40], memory_limit=50_000), np.arange(200))


def test_conversions_and_the_copy_for_an_overlap_stay_small():
    peaks = run_python(f"""{WATCHING_MEMORY}
        from einloom import einsum
        a, narrow = np.ones((2000, 2000)), np.ones((2000, 2000), "f4")
        swapped, whole = a.astype(">f8"), a.astype("i4")
        table = np.ones((64, 2**17))
        gapped, eye = table[:, :64], np.eye(64)
        sliced = einloom.plan("ij,jk,kl->il", gapped, eye, eye, memory_limit=8000)
        limit = {{"memory_limit": MiB, "casting": "unsafe"}}
        einsum("ij,jk", a[:300], a[:, :300], **limit)
        for work in (
            lambda: einsum("ij,jk->ik", a[:, :8], a[:8], out=narrow, **limit),
            lambda: einsum("ij,jk->ik", a[:, :8], a[:8], out=whole, beta=1, **limit),
            lambda: einsum("ij,jk->ik", a[:, :8], a[:8], out=swapped, beta=1, **limit),
            lambda: einsum("ij,jk->ik", a[:, :8], a[:8], out=swapped, alpha=0, beta=2, **limit),
            lambda: einsum("ij,j->i", a, a[0], dtype="f4", **limit),
            lambda: einsum("ij,j->i", swapped, a[0], **limit),
            lambda: einloom.plan("ij,j->i", a, a[0], memory_limit=MiB)(swapped, a[0]),
            lambda: sliced(gapped, eye, eye, out=gapped),
        ):
            print(peak_of(work) / MiB)
    """)
    assert max(map(float, peaks.split())) < 3, peaks


def test_a_complex_alpha_makes_a_new_result_complex():
    for dtype, result in [("f2", "c8"), ("f4", "c8"), ("f8", "c16"), ("i1", "c16"), ("?", "c16")]:
        ones = np.ones(3, dtype)
        for _ in range(2):
            assert einsum("i,i->i", ones, ones, alpha=1 + 0j).dtype == dtype
            for value in (
                einsum("i,i->i", ones, ones, alpha=1j),
                einsum("i", ones, alpha=np.complex128(1j)),
                einsum("i,i->i", ones.view(np.recarray), ones, alpha=1j),
                einloom.reduce("i->i", ones, alpha=1j),
                einloom.elementwise("i->i", ones, scale=1j),
            ):
                assert_array_equal(value, np.full(3, 1j, result), strict=True)
    ones = np.ones(3)
    for options in (
        {"out": np.zeros(())},
        {"out": np.zeros(()), "casting": "unsafe"},
        {"dtype": "f8"},
    ):
        with pytest.raises(TypeError, match=r"^einsum: alpha is .*f64"):
            einsum("i,i", ones, ones, alpha=1j, **options)
