"""Inputs on which tensor libraries have gone wrong, through Python and through the command."""

import itertools
import json
import string
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einloom
from command import needs_command, refusal, run
from support import small_integers


def through_python(equation, *arrays, into=None, **options):
    out = into and np.zeros((), into)
    return np.asarray(einloom.einsum(equation, *arrays, out=out, **options))


def through_command(equation, *arrays, into=None, precision="standard"):
    names = [f"{id(array)}.npy" for array in arrays]
    for name, array in dict(zip(names, arrays, strict=True)).items():
        np.save(name, array)
    dtype = ["--dtype", {"f4": "f32"}[into]] if into else []
    run("einsum", "-o", "out.npy", "--precision", precision, *dtype, "--", equation, *names)
    for name in set(names):
        Path(name).unlink()
    return np.load("out.npy")


@pytest.fixture(params=[through_python, pytest.param(through_command, marks=needs_command)])
def einsum(request):
    return request.param


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("jnbf,menf->jbme", [(2, 0, 6, 8), (2, 6, 0, 8)]),
        ("abc,a,b->c", [(1, 1, 0), (1,), (1,)]),
        (",->", [(), ()]),
        ("ab,ac->", [(3, 4), (3, 5)]),
        ("tiijj->ij", [(2, 3, 3, 4, 4)]),
        ("ac,b->abc", [(2, 3), (4,)]),
        ("t...i,ti->t...", [(10, 2), (1, 2)]),
        ("a,c,d,db,ab,cb,ac,cd,ad,b->dbc", [(2,)] * 3 + [(2, 2)] * 6 + [(2,)]),
    ],
)
def test_labels_and_empty_extents_mean_what_they_do_in_numpy(einsum, rng, equation, shapes):
    operands = [small_integers(rng, shape) for shape in shapes]
    expected = np.einsum(equation, *operands)
    for order in "CF":
        result = einsum(equation, *(np.array(x, order=order) for x in operands))
        assert_array_equal(result, expected, strict=True)


def test_no_cap_on_labels_or_operands(einsum):
    labels = [chr(0x100 + i) for i in range(101)]
    chain = ",".join(map("".join, itertools.pairwise(labels)))
    assert_array_equal(einsum(chain, *[np.array([[1, 1], [0, 1]])] * 100), [[1, 100], [0, 1]])


def test_long_sums_do_not_stall(einsum):
    assert_array_equal(einsum("ij->j", np.ones((20_000_000, 2), "f4")), 20_000_000)
    assert_array_equal(einsum("ij->j", np.ones((3000, 115), "f2")), 3000)


def test_types_are_exact(einsum):
    for a, b, expected in [
        (np.array([2**53 + 1]), np.array([1]), np.int64(2**53 + 1)),
        (np.array([100], "i1"), np.array([3], "i1"), np.int8(44)),
        (np.array([200], "u1"), np.array([-100], "i1"), np.int16(-20_000)),
        (np.ones(256, bool), np.ones(256, bool), np.True_),
        (np.full(2, 2, "u1").view(bool), np.ones(2), np.float64(2)),
        (np.array([1, 2], "f8"), np.array([3j, 4], "c8"), np.complex128(8 + 3j)),
    ]:
        assert_array_equal(einsum("i,i", a, b), expected, strict=True)
    half = np.full(300, 20, "f2")
    assert einsum("i,i", half, half, into="f4") == 120_000


@pytest.mark.parametrize("size", [1, 7, 300])
def test_special_values_follow_ieee(einsum, size):
    ones = np.ones((size, size), "f4")
    assert_array_equal(einsum("ij,jk", ones * np.inf, ones), np.inf)
    assert np.isnan(einsum("ij,jk", ones * np.inf, ones * 0)).all()


@pytest.mark.parametrize(
    ("precision", "error"),
    [("standard", 1e-6), ("normwise", 4e-6), ("strict", 1e-6), ("high", 1e-4), ("low", 1e-2)],
)
def test_precision_and_repeatable_bits(einsum, rng, precision, error):
    a = rng.random((300, 300), "f4")
    result = einsum("ij,jk", a, a, precision=precision)
    assert_allclose(result, a.astype("f8") @ a, rtol=2 * error)
    assert_array_equal(einsum("ij,jk", a, a, precision=precision), result)


def test_a_product_with_the_identity_is_exact(einsum, rng):
    a = rng.standard_normal((300, 300), "f4")
    assert_array_equal(einsum("ij,jk", a, np.eye(300, dtype="f4")), a)


SCALED = "bgk,bkd,bk->bgd", (64, 8, 4096), (64, 4096, 128), (64, 4096)


def test_python_scales_the_small_operand():
    assert sorted(einloom.plan(*SCALED).path[0]) == [0, 2]


@needs_command
def test_the_command_scales_the_small_operand():
    assert sorted(json.loads(run("explain", *map(str, SCALED), "--json"))["path"][0]) == [0, 2]


@needs_command
def test_the_command_may_write_over_its_input():
    np.save("a.npy", [[1, 2], [3, 4]])
    run("einsum", "ab->ba", "a.npy", "-o", "a.npy")
    assert_array_equal(np.load("a.npy"), [[1, 3], [2, 4]])
    run("einsum", "ij,jk,kl", "a.npy", "a.npy", "a.npy", "-o", "a.npy")
    assert_array_equal(np.load("a.npy"), [[37, 81], [54, 118]])


@needs_command
def test_the_command_checks_sizes_in_64_bits():
    report = json.loads(run("explain", "ij,j", f"65537x{2**16}", str(2**16), "--json"))
    assert report["flops"] == 2 * 65537 * 2**16
    assert "does not fit in 64 bits" in refusal("explain", "ij->", f"{2**40}x{2**40}")
    np.save("v.npy", np.ones(2**22, "u1"))
    assert "16 TiB" in refusal("einsum", "i,j", "v.npy", "v.npy", "-o", "square.npy")
    assert not Path("square.npy").exists()


@needs_command
def test_the_command_takes_high_ranks():
    labels = string.ascii_letters[:30]
    shapes = ["x".join("2" * rank) for rank in (28, 24)]
    report = json.loads(run("explain", f"{labels[:28]},{labels[6:]}", *shapes, "--json"))
    assert report["output"]["shape"] == [2] * 8 and report["flops"] == 2**31
