"""Einsums over `Symmetric` operands give what dense ones do."""

import pickle

import numpy as np
import pytest
import torch

import einloom
from einloom import Symmetric
from structured import FLOATS, random_equation, symmetrised
from support import scattered, small_integers

PAIRS = [(1, 0, 2, 3), (0, 1, 3, 2)]
JOINT = [(1, 0, 3, 2)]
EIGHTFOLD = [(1, 0, 2, 3), (2, 3, 0, 1)]


def make(rng, shape, even=(), odd=(), dtype="float64"):
    array = symmetrised(small_integers(rng, shape, dtype), even, odd)
    return Symmetric(array, even, odd, check=True)


def dense(equation, *operands):
    arrays = [np.asarray(x) for x in operands]
    return np.einsum(equation, *arrays, optimize=True, dtype=np.result_type(*arrays, "float64"))


def engines(equation, *operands):
    """How many permutations each step uses, of those that use any."""
    lines = str(einloom.plan(equation, *operands)).split("symmetric: ")[1:]
    return [line.split()[1] if line.startswith("permutations") else "zero" for line in lines]


def random_symmetry(rng, term, extents, exchange):
    """Often the exchange of labels that the whole network has, so that operands agree."""
    even, odd = [], []
    if sorted(term.translate(exchange)) == sorted(term) and len(set(term)) == len(term):
        (odd if rng.random() < 0.3 else even).append(
            tuple(map(term.index, term.translate(exchange)))
        )
    for _ in range(rng.integers(0, 3)):
        axes = np.arange(len(term))
        for extent in set(extents.values()):
            alike = [i for i, x in enumerate(term) if extents[x] == extent and rng.random() < 0.7]
            axes[alike] = rng.permutation(alike)
        is_odd = rng.random() < 0.3 and list(axes) != sorted(axes)
        (odd if is_odd else even).append(tuple(axes))
    return even, odd


@pytest.mark.parametrize("seed", range(16))
def test_random_networks_and_groups(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        terms, output = random_equation(rng, rng.choice([1, 2, 2, 2, 3, 4]), "abcdef")
        if rng.random() < 0.6:  # Each of some labels gets a double.
            doubled = {ord(x): x + x.upper() for x in rng.choice(list("abcdef"), 3)}
            terms = [x.translate(doubled) for x in terms]
            output = output.translate(doubled)
        labels = sorted(set("".join(terms)))
        sizes = rng.choice([1, 2, 3] if len(labels) > 6 else [1, 2, 3, 5, 7], 2)
        extents = {x: sizes[ord(x.lower()) % 2] for x in labels}
        exchange = {ord(x): x.swapcase() for x in labels if x.swapcase() in labels}
        usual = rng.choice([*FLOATS, "float64", "int64"])
        operands = []
        for term in terms:
            dtype = usual if rng.random() < 0.85 else rng.choice(FLOATS)
            even, odd = random_symmetry(rng, term, extents, exchange)
            array = symmetrised(small_integers(rng, [extents[x] for x in term], dtype), even, odd)
            array = scattered(rng, array) if rng.random() < 0.4 else array
            operands.append(Symmetric(array, even, odd, check=True) if even or odd else array)
        equation = f"{','.join(terms)}->{output}"
        conj = rng.random(len(terms)) < 0.3
        values = [np.conj(x) if flag else x for x, flag in zip(operands, conj, strict=True)]
        wanted = dense(equation, *values)
        bound = 1e-5 * dense(equation, *map(np.abs, values)).max()

        result = einloom.einsum(equation, *operands, conj=conj)
        np.testing.assert_allclose(result, wanted, 0, bound, err_msg=equation)
        before = small_integers(rng, wanted.shape, result.dtype)
        out = scattered(rng, before)
        einloom.einsum(equation, *operands, conj=conj, out=out, alpha=-2, beta=3)
        np.testing.assert_allclose(out, 3 * before - 2 * wanted, 0, 2 * bound, err_msg=equation)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("equation", "first", "second", "order"),
    [
        ("abcd,ijcd->ijab", {"even": [(2, 3, 0, 1)], "odd": PAIRS}, {"odd": PAIRS}, 8),
        ("abcd,ijcd->ijab", {"even": JOINT}, {"even": JOINT}, 2),
        ("acbd,ijcd->aibj", {"even": EIGHTFOLD}, {"even": JOINT}, 2),
        ("abcd,ijcd->ijab", {"even": EIGHTFOLD}, {"even": EIGHTFOLD[:1] + PAIRS}, 8),
    ],
)
def test_the_symmetries_of_chemistry_are_used(rng, dtype, equation, first, second, order):
    einloom.set_num_threads(2)
    v, t = (
        make(rng, (33,) * 4, **first, dtype=dtype),
        make(rng, (14, 14, 33, 33), **second, dtype=dtype),
    )
    shapes = (80,) * 4, (24, 24, 80, 80)  # At which any machine gains. They are never touched.
    large = [
        Symmetric(np.empty(x, dtype), **y) for x, y in zip(shapes, (first, second), strict=True)
    ]
    assert engines(equation, *large) == [str(order)]
    result = einloom.einsum(equation, v, t)
    assert type(result) is np.ndarray
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, dense(equation, v, t))


def test_symmetry_carries_through_intermediates_and_slices(rng):
    einloom.set_num_threads(2)
    t, v = make(rng, (24,) * 4, odd=PAIRS), make(rng, (24,) * 4, odd=PAIRS)
    equation, wanted = "ijcd,klcd,klab->ijab", dense("ijcd,klcd,klab->ijab", t, v, t)
    assert engines(equation, t, v, t) == ["8", "8"]
    np.testing.assert_array_equal(einloom.einsum(equation, t, v, t), wanted)
    sliced = einloom.plan(equation, t, v, t, memory_limit=300_000)
    assert sliced.num_slices > 1
    sliced, copy = pickle.loads(pickle.dumps((sliced, t)))
    assert (copy.even, copy.odd) == ((), tuple(PAIRS))
    np.testing.assert_array_equal(sliced(t, v, t), wanted)


def test_a_plan_takes_the_promises_of_each_call(rng):
    t = make(rng, (6,) * 4, odd=PAIRS)
    plan, plain = einloom.plan("abcd,ijcd->ijab", t, t), small_integers(rng, (6,) * 4)
    for operands in (t, t), (plain, plain), (t, plain):
        np.testing.assert_array_equal(plan(*operands), dense("abcd,ijcd->ijab", *operands))
    np.testing.assert_array_equal(einloom.tensordot(t, t), dense("abcd,cdij", t, t))


def test_out_may_be_an_operand(rng):
    v, t = make(rng, (16,) * 4, odd=PAIRS), make(rng, (16,) * 4, odd=PAIRS)
    wanted = dense("abcd,ijcd->ijab", v, t) + t.array
    einloom.einsum("abcd,ijcd->ijab", v, t, out=t.array, beta=1)
    np.testing.assert_array_equal(t.array, wanted)


@pytest.mark.parametrize("dtype", ["float16", "float64", "complex64"])
def test_symmetries_that_force_zero_give_exact_zeros(rng, dtype):
    x = rng.random((9, 9, 9)).astype(dtype)
    swap = [(0, 2, 1)]
    even, odd = Symmetric(symmetrised(x, swap), swap), Symmetric(symmetrised(x, (), swap), odd=swap)
    for equation, *operands in [
        ("iab,jab->ij", even, odd),
        ("iab,jab,jk->ik", even, odd, x[0]),
        ("iaa->i", odd),
        ("iab->i", odd),
        ("iab,jab->ij", Symmetric(x, swap, swap), x),
    ]:
        assert not einloom.einsum(equation, *operands).any()
        out = np.ones(dense(equation, *operands).shape, dtype)
        assert (einloom.einsum(equation, *operands, out=out, beta=2) == 2).all()


def test_a_group_too_large_to_list_is_used_in_part(rng):
    rank = 10
    x = np.broadcast_to(np.indices((2,) * rank).sum(0).astype(float), (2,) * rank)
    generators = [(1, 0, *range(2, rank)), (*range(1, rank), 0)]
    t = Symmetric(x, generators, check=True)
    assert einloom.einsum("abcdefghij,abcdefghij->", t, t) == (x * x).sum()


def test_tensors_stay_tensors_and_keep_their_gradients(rng):
    x = torch.tensor(symmetrised(small_integers(rng, (6,) * 4), odd=PAIRS))
    wanted = torch.einsum("abcd,ijcd->ijab", x, x)
    for tensor in x, x.clone().requires_grad_():
        t = Symmetric(tensor, odd=PAIRS, check=True)
        result = einloom.einsum("abcd,ijcd->ijab", t, t)
        assert torch.equal(result, wanted)
        assert result.requires_grad == tensor.requires_grad


def test_the_check_allows_rounding_and_nothing_more(rng):
    x = symmetrised(rng.random((5, 5, 3)), odd=[(1, 0, 2)])
    assert Symmetric(x + 1e-14 * rng.random(x.shape), odd=[(1, 0, 2)], check=True).shape == x.shape
    x[3, 1, 2] += 1e-7
    with pytest.raises(ValueError, match=r"lacks the odd symmetry \(1, 0, 2\): at \(1, 3, 2\)"):
        Symmetric(x, odd=[(1, 0, 2)], check=True)
    assert Symmetric(x, odd=[(1, 0, 2)]).array is x
    for wrapping in np.array([[0, 1], [255, 0]], "u1"), np.array([[0, -128], [-128, 0]], "i1"):
        with pytest.raises(ValueError, match="lacks the odd symmetry"):
            Symmetric(wrapping, odd=[(1, 0)], check=True)


@pytest.mark.parametrize(
    ("symmetry", "error", "words"),
    [
        ({"even": [(0, 0, 2)]}, ValueError, r"even symmetry \(0, 0, 2\) is not a permutation"),
        ({"odd": [(1, 0)]}, ValueError, r"odd symmetry \(1, 0\) is not a permutation of the 3"),
        ({"odd": [(1, 0, 3)]}, ValueError, "not a permutation"),
        ({"even": [(0, 2, 1)]}, ValueError, "joins axis 1 of extent 4 to axis 2 of extent 3"),
        ({"even": (1, 0, 2)}, TypeError, "not a list of permutations"),
    ],
)
def test_bad_symmetries_are_refused(symmetry, error, words):
    with pytest.raises(error, match=words):
        Symmetric(np.zeros((4, 4, 3)), **symmetry)
