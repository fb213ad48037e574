"""One array as two operands: the product is exactly symmetric, or Hermitian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einloom

TYPES = ["f4", "f8", "c8", "c16"]
# The first is mirrored after it is computed, and the second is computed as a triangle.
SIZES = [(37, 11), (150, 230)]


def draw(rng, shape, dtype):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def assert_is_einsum(result, equation, *operands):
    expected = np.einsum(equation, *(x.astype("c16") for x in operands), optimize=True)
    assert_allclose(result, expected, atol=50 * np.finfo(result.dtype).eps * abs(expected).max())


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("k", "n"), SIZES)
@pytest.mark.parametrize("is_hermitian", [False, True])
@pytest.mark.parametrize(
    "equation", ["bki,bkj->bij", "bki,k,bkj->jbi", "bk,bki,bkj->bij", "bki,ck,bkj,b->icj"]
)
def test_the_product_is_its_own_transpose(rng, equation, dtype, k, n, is_hermitian):
    terms, output = equation.split("->")
    terms = terms.split(",")
    x = draw(rng, (k, 2, 2 * n), dtype)[::-1, :, ::2].transpose(1, 0, 2)
    extents = {"b": 2, "c": 3, "k": k}
    operands = [
        x if len(term) == 3 else draw(rng, [extents[i] for i in term], x.real.dtype)
        for term in terms
    ]
    flags = [is_hermitian and term == "bki" for term in terms]
    result = einloom.einsum(equation, *operands, conj=flags, alpha=0.3)
    mirrored = result.swapaxes(output.index("i"), output.index("j"))
    assert_array_equal(result, mirrored.conj() if is_hermitian else mirrored)
    seen = [y.conj() if flag else y for y, flag in zip(operands, flags, strict=True)]
    assert_is_einsum(result / 0.3, equation, *seen)


@pytest.mark.parametrize(("k", "n"), SIZES)
def test_a_transposed_view_is_the_same_array(rng, k, n):
    a = draw(rng, (n, k), "f4")
    result = einloom.einsum("ik,k,kj->ij", a, draw(rng, k, "f4"), a.T)
    assert_array_equal(result, result.T)


@pytest.mark.parametrize(("k", "n"), SIZES)
def test_what_out_held_is_added_unmirrored(rng, k, n):
    x, w, held = draw(rng, (k, n), "c16"), draw(rng, k, "f8"), draw(rng, (n, n), "c16")
    for before in held, held + held.conj().T:
        out = before.copy()
        einloom.einsum("ki,k,kj->ij", x, w, x, conj=(True, False, False), out=out, beta=2)
        assert_is_einsum(out - 2 * before, "ki,k,kj->ij", x.conj(), w, x)
    assert_array_equal(out, out.conj().T)


@pytest.mark.parametrize(("k", "n"), SIZES)
def test_slices_of_the_sum_keep_the_symmetry(rng, k, n):
    x, w = draw(rng, (40 * k, n), "f8"), draw(rng, 40 * k, "f8")
    plan = einloom.plan("ki,k,kj->ij", x, w, x, memory_limit=x.nbytes // 3)
    assert plan.num_slices > 1
    assert_is_einsum(result := plan(x, w, x), "ki,k,kj->ij", x, w, x)
    assert_array_equal(result, result.T)


@pytest.mark.parametrize("n", [11, 130])
def test_nothing_follows_from_equal_shapes(rng, n):
    x, y, w = draw(rng, (n + 1, n), "c16"), draw(rng, (n, n), "c16"), draw(rng, n, "c16")
    for equation, *operands in [
        ("ki,kj->ij", y, y),
        ("ki,kj->ij", x[:-1], y),  # By the same plan.
        ("ki,kj->ij", x[:-1], x[1:]),
        ("ik,kj->ij", y, y),
        ("ki,k,kj->ij", y, w, y),
        ("ki,k,kj->ij", x[:-1], w, y),
        ("ki,kl,lj->ij", y, x[1:], y),
        ("ki,i,kj->ij", y, w, y),
    ]:
        assert_is_einsum(einloom.einsum(equation, *operands), equation, *operands)
    # Neither complex weights nor a complex alpha leave it Hermitian.
    result = einloom.einsum("ki,k,kj->ij", y, w, y, conj=(True, False, False))
    assert_is_einsum(result, "ki,k,kj->ij", y.conj(), w, y)
    result = einloom.einsum("ki,kj->ij", y, y, conj=(True, False), alpha=1j)
    assert_is_einsum(result / 1j, "ki,kj->ij", y.conj(), y)
