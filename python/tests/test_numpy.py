"""einsum, tensordot, transpose and einsum_path against NumPy's."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import einloom
from strategies import SEEDS, einsums, examples
from support import awkward_copies, numpy_bytes_allocated, scattered, small_integers

DTYPES = ["f8", "f4", "c16", "c8", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]


def assert_same(result, expected):
    assert type(result) is type(expected)
    assert_array_equal(result, expected, strict=True)


@examples(1500)
@given(einsums(), st.lists(st.sampled_from(DTYPES), min_size=1, max_size=2), SEEDS)
def test_random_einsums_match_numpy(case, dtypes, seed):
    equation, shapes = case
    rng = np.random.default_rng(seed)
    arrays = [small_integers(rng, s, t) for s, t in zip(shapes, itertools.cycle(dtypes))]
    operands = [scattered(rng, array) for array in arrays]
    dtype = np.result_type(*arrays)
    # NumPy rounds its running sums of float16.
    wide = "f4" if dtype == "f2" else None
    expected = np.einsum(equation, *arrays, dtype=wide).astype(dtype)
    assert_same(einloom.einsum(equation, *operands), expected)

    out = scattered(rng, np.ones(expected.shape, dtype))
    assert einloom.einsum(equation, *operands, out=out) is out
    assert_array_equal(out, expected)
    assert np.count_nonzero(out.base) == np.count_nonzero(expected)


@examples(300)
@given(einsums(), st.sampled_from([0, 1, -2, 1j]), st.sampled_from([0, 1, 3]), SEEDS)
def test_alpha_and_beta(case, alpha, beta, seed):
    equation, shapes = case
    rng = np.random.default_rng(seed)
    operands = [small_integers(rng, shape, "c16") for shape in shapes]
    product = np.einsum(equation, *operands)
    out = small_integers(rng, product.shape, "c16")
    expected = alpha * product + beta * out
    assert_array_equal(
        einloom.einsum(equation, *operands, out=out, alpha=alpha, beta=beta), expected
    )
    assert_array_equal(einloom.einsum(equation, *operands, alpha=alpha), alpha * product)


@examples(200)
@given(einsums(extents=(2, 3, 1, 5)), st.sampled_from(["f4", "c16", "i2"]), SEEDS)
def test_out_may_overlap_the_operands_in_any_way(case, dtype, seed):
    equation, shapes = case
    rng = np.random.default_rng(seed)
    memory = small_integers(rng, 2**14, dtype)

    def anywhere(shape):
        pattern = scattered(rng, np.zeros(shape, dtype))
        offset = pattern.ctypes.data - pattern.base.ctypes.data + rng.integers(3) * memory.itemsize
        return lambda buffer: np.ndarray(shape, dtype, buffer, offset, pattern.strides)

    assume(all(np.prod(shape) * 2 ** len(shape) < memory.size - 3 for shape in shapes))
    operands = [anywhere(shape)(memory) for shape in shapes]
    product = np.einsum(equation, *operands)
    assume(product.size * 2**product.ndim < memory.size - 3)
    out, expected = anywhere(product.shape), memory.copy()
    out(expected)[...] = product + 2 * out(memory)
    einloom.einsum(equation, *operands, out=out(memory), beta=2)
    assert np.array_equal(memory, expected)


@pytest.mark.parametrize("first", DTYPES)
def test_every_pair_of_types(rng, first):
    for second in DTYPES:
        a, b = small_integers(rng, (3, 4), first), small_integers(rng, (4, 5), second)
        assert_same(einloom.einsum("ij,jk", a, b), np.einsum("ij,jk", a, b))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
def test_dtype_casting_and_out_follow_numpy(casting):
    types = ["f8", "f4", "c8", "i8", "u1", "?"]
    for source, dtype, out_type in itertools.product(types, [None, *types], [None, *types]):
        a = (np.arange(6).reshape(2, 3) * 0.75).astype(source)

        def run(einsum, a=a, dtype=dtype, out_type=out_type):
            out = out_type and np.zeros((2, 2), out_type)
            try:
                return einsum("ij,kj->ik", a, a, dtype=dtype, out=out, casting=casting)
            except TypeError:
                return None

        result, expected = run(einloom.einsum), run(np.einsum)
        if expected is not None:
            assert_same(result, expected)
        elif result is not None:
            # NumPy also reads `out`, and so wants a cast from it that we have no need of.
            assert dtype and not np.can_cast(out_type, dtype, casting)
            assert_array_equal(result, np.einsum("ij,kj->ik", a, a, dtype=dtype, casting=casting))


def test_lists_scalars_and_array_likes():
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return np.array([1.0, 2.0])

    for operands in [
        ("i,i", [1, 2], (3, 4)),
        (",i->i", 2.5, np.ones(2, "f4")),
        (",", True, np.float32(3)),
        ("", 3),
        ("ij->ji", [[1, 2]]),
        ("i,i", Wrapped(), Wrapped()),
        (b"i , i ->", np.ones(2), np.ones(2)),
        ("ij,jk", np.ma.array([[1.0]]), np.ones((1, 1)).view(np.recarray)),
    ]:
        assert_array_equal(einloom.einsum(*operands), np.einsum(*operands), strict=True)


def test_sublists(rng):
    a, b = small_integers(rng, (2, 3, 4)), small_integers(rng, (4, 3))
    for operands in [
        (a, [0, 1, 2], b, [2, 1]),
        (a, [30, 1, 2], b, (2, 5)),
        (a, [..., 2], b, np.array([2, 7]), [7, ...]),
        (a, [2, 1, 0]),
        (b, [0, 1], []),
    ]:
        assert_same(einloom.einsum(*operands), np.einsum(*operands))


def test_the_ellipsis_may_be_summed_with_optimize(rng):
    a = small_integers(rng, (2, 4, 3))
    for equation, operands in [("...i,...i->i", (a, a[0])), ("...->", (a,)), ("...i->i", (a,))]:
        expected = np.einsum(equation, *operands, optimize=True)
        path = einloom.einsum_path(equation, *operands)[0]
        for optimize in (True, "greedy", path):
            assert_same(einloom.einsum(equation, *operands, optimize=optimize), expected)
        assert_same(einloom.plan(equation, *operands)(*operands), expected)


def test_labels_beyond_letters():
    a = np.arange(6.0).reshape(2, 3)
    assert_same(einloom.einsum("0\u00d7,\U0001f600\u00d7->\U0001f6000", a, a), a @ a.T)


def test_swapped_misaligned_and_fractionally_strided_arrays(rng):
    a = small_integers(rng, (5, 5), "c16")
    for operand, out in zip(awkward_copies(a), awkward_copies(a), strict=True):
        assert_same(einloom.einsum("ij,jk", operand, operand), a @ a)
        assert np.shares_memory(einloom.einsum("ij->ji", operand), operand)
        assert einloom.einsum("ij,jk", a, a, out=out, beta=2) is out
        assert_array_equal(out, a @ a + 2 * a)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_ml_dtypes(rng, name):
    a = small_integers(rng, (4, 9), "f4")
    small = a.astype(getattr(ml_dtypes, name))
    assert_same(einloom.einsum("ij,kj", small, small), (a @ a.T).astype(small.dtype))
    assert_same(einloom.einsum("ij,kj", small, a.astype("f2")), a @ a.T)
    assert einloom.einsum("ij->ji", small).dtype == small.dtype


def test_order(rng):
    c, f = small_integers(rng, (3, 4)), np.asfortranarray(small_integers(rng, (3, 4)))
    for order, operands, flag in [
        (None, (f, f), "C"),
        ("C", (f, f), "C"),
        ("f", (c, c), "F"),
        ("A", (f, f), "F"),
        ("A", (f, c), "C"),
        ("K", (f, f), "F"),
    ]:
        result = einloom.einsum("ij,ij->ij", *operands, order=order)
        assert_array_equal(result, operands[0] * operands[1])
        assert result.flags[flag]


def test_one_operand_gives_a_view_unless_asked_otherwise():
    a = np.zeros((3, 3))
    einloom.einsum("ii->i", a)[...] = 1
    assert_array_equal(a, np.eye(3))
    for option in [{"order": "C"}, {"dtype": "f8"}, {"alpha": 2}, {"out": np.empty(3)}]:
        assert not np.shares_memory(einloom.einsum("ii->i", a, **option), a)
    a.flags.writeable = False
    assert not einloom.einsum("ij->ji", a).flags.writeable


def test_every_value_of_optimize(rng):
    equation = "ab,bc,cd,de->ae"
    operands = [small_integers(rng, (4, 4)) for _ in range(4)]
    expected = np.einsum(equation, *operands)
    ours, report = einloom.einsum_path(equation, *operands)
    assert ours[0] == "einsum_path" and "flops" in report
    assert_same(np.einsum(equation, *operands, optimize=ours), expected)
    theirs = np.einsum_path(equation, *operands)[0]
    paths = [ours, theirs, [(0, 1, 2, 3)], ((2, 3), (1,), (0, 1, 2))]
    for optimize in [True, False, None, "greedy", "optimal", ("greedy", 1), *paths]:
        assert_same(einloom.einsum(equation, *operands, optimize=optimize), expected)


def test_tensordot_and_transpose(rng):
    a, b = small_integers(rng, (2, 3, 4)), small_integers(rng, (3, 4, 2))
    for axes in [2, 0, np.array(2), (0, 2), ([2, -2], [1, 0]), ((), ()), ([0, 1, 2], [2, 0, 1])]:
        assert_same(einloom.tensordot(a, b, axes), np.tensordot(a, b, axes))
    assert_same(einloom.tensordot([1, 2], [3, 4], 1), np.tensordot([1, 2], [3, 4], 1))
    out = np.empty((2, 2))
    assert einloom.tensordot(a, b, dims=2, out=out) is out
    assert_same(out, np.tensordot(a, b))
    for axes in [None, (1, -1, 0)]:
        assert_same(einloom.transpose(a, axes), np.transpose(a, axes))
        assert np.shares_memory(einloom.transpose(a, axes), a)


def test_inputs_are_not_copied():
    a, b, out = np.ones((1000, 2000), "f4")[::-1, ::2], np.ones(1000, "c16"), np.ones(1000, "c16")
    a.flags.writeable = False
    assert numpy_bytes_allocated(lambda: einloom.einsum("ij,i->j", a, b, out=out)) < a.nbytes / 20
    assert_array_equal(out, 1000)


def test_large_results_come_from_the_pool_and_behave_as_any_array():
    a = np.ones(2000)
    einloom.empty_cache()
    before = einloom.info()["pool_bytes_in_use"]
    result = einloom.einsum("i,j", a, a)
    address = result.ctypes.data
    row = result[5]
    del result
    assert einloom.info()["pool_bytes_in_use"] - before >= 32_000_000
    del row
    result = einloom.einsum("i,j", a, a)
    assert result.ctypes.data == address and result.flags.owndata
    result.resize((2001, 2000), refcheck=False)
    assert result.sum() == 2000 * 2000
    del result
    assert einloom.info()["pool_idle_bytes"] >= 32_000_000
    einloom.empty_cache()
    assert einloom.info()["pool_idle_bytes"] < 1_000_000
