"""Fused chains at sizes where the cost model takes them, against NumPy and PyTorch."""

import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import einloom
from support import WATCHING_MEMORY, run_python, scattered, small_integers

CHAINS = {
    "elements": ("eijk,ai,bj,ck->eabc", [(3001, 4, 4, 4), *[(5, 4)] * 3]),
    "mass": (
        "eij,ai,bj,eab,al,bm->elm",
        [(9001, 3, 3), *[(4, 3)] * 2, (9001, 4, 4), *[(4, 3)] * 2],
    ),
    "rotations": ("nij,njk,nlk->nil", [(30_001, 3, 3)] * 3),
    "batch last": ("ijn,jkn,kln->iln", [(3, 4, 30_001), (4, 2, 30_001), (2, 3, 30_001)]),
    "equivariant": ("zui,zj,ijk,zu->zuk", [(1501, 16, 5), (1501, 5), (5, 5, 7), (1501, 16)]),
    "weight gradient": ("eijk,ai,bj,eabc->ck", [(2001, 4, 4, 4), (5, 4), (5, 4), (2001, 5, 5, 5)]),
    "large matrices": ("nij,njk,nkl->nil", [(1201, 20, 20)] * 3),
    "broadcast": ("...ij,...jk,...k->...i", [(301, 101, 3, 3), (1, 101, 3, 3), (301, 1, 3)]),
    "diagonal": ("niij,njk,nk->ni", [(20_001, 3, 3, 4), (20_001, 4, 4), (20_001, 4)]),
}


@pytest.fixture(autouse=True)
def two_threads():
    """The caches of many more would hold these intermediates without fusion."""
    einloom.set_num_threads(2)


def test_chains_match_numpy_in_any_type_and_layout():
    rng, reached = np.random.default_rng(0), Counter()
    for name, (equation, shapes) in CHAINS.items():
        for dtypes in (["f4"], ["f8"], ["c8", "f4"], ["c16"], ["i4"], ["f8", "f4", "i2"]):
            operands = [small_integers(rng, shape, rng.choice(dtypes)) for shape in shapes]
            if is_odd := rng.random() < 0.3:
                operands = [scattered(rng, x, steps=(1, 1, 1, -1)) for x in operands]
            conj = [bool(rng.random() < 0.3) for _ in operands]
            plan = einloom.plan(equation, *operands, conj=conj)
            dtype = np.result_type(*operands)
            wide = np.result_type(dtype, "f8")
            plain = [
                (x.conj() if c else x).astype(wide) for x, c in zip(operands, conj, strict=True)
            ]
            expected = np.einsum(equation, *plain, optimize=True).astype(dtype)
            np.testing.assert_array_equal(plan(*operands), expected, f"{name}\n{plan}")
            if "fused into" in str(plan):
                engines = [x for x in ("interleaved", "blocked") if x in str(plan)]
                reached.update([*engines, dtype.kind, "odd" if is_odd else "dense"])
    assert set(reached) >= {"interleaved", "f", "c", "odd", "dense"}, reached


def test_matrices_that_fill_vectors_are_blocked(rng):
    a, b, c = (small_integers(rng, (1101, 64, 64)) for _ in range(3))
    plan = einloom.plan("nij,njk,nlk->nil", a, b, c)
    assert "blocked" in str(plan) or einloom.info()["isa"] == "portable"
    assert plan.peak_bytes <= 2 * 2**21
    np.testing.assert_array_equal(plan(a, b, c), a @ b @ c.mT)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_the_same_operand_twice_is_still_exactly_symmetric(rng, dtype):
    def draw(*shape):
        values = rng.normal(size=shape)
        return (values + 1j * rng.normal(size=shape) if "c" in dtype else values).astype(dtype)

    fused = 0
    for equation, shape, swap in [
        ("nqi,nq,nqj->nij", (40_001, 5, 4), (0, 2, 1)),
        ("nqi,nq,nqj->jin", (40_001, 5, 3), (1, 0, 2)),
        ("nqi,nq,nqj->ij", (40_001, 5, 4), (1, 0)),
        ("nia,n,njb->niajb", (20_001, 3, 2), (0, 3, 4, 1, 2)),
        ("niq,njq->nij", (150_001, 4, 4), (0, 2, 1)),
    ]:
        terms, x, y = equation.split("->")[0].split(","), draw(*shape), draw(*shape)
        weights = [draw(*shape[: len(term)]).real for term in terms[1:-1]]
        for conjugates in (False, True):
            flags = [conjugates] + [False] * (len(terms) - 1)
            plan = einloom.plan(equation, x, *weights, x, conj=flags)
            fused += "interleaved" in str(plan)
            for other in (y, x):
                result = plan(x, *weights, other)
                wide = (x.conj() if conjugates else x).astype("c16")
                expected = np.einsum(equation, wide, *weights, other)
                assert abs(result - expected).max() < 1e-5 * abs(expected).max()
            image = result.transpose(swap)
            np.testing.assert_array_equal(result, image.conj() if conjugates else image, equation)
        if result.shape == x.shape:
            einloom.einsum(equation, x, *weights, x, conj=flags, out=x)
            np.testing.assert_array_equal(x, result)
    assert fused >= 2 or einloom.info()["isa"] == "portable"


def test_a_fused_sum_has_the_same_bits_on_every_run():
    equation, shapes = CHAINS["weight gradient"]
    operands = [np.random.default_rng(0).normal(size=shape).astype("f4") for shape in shapes]
    plan = einloom.plan(equation, *operands)
    assert "summed parts" in str(plan)
    copy = pickle.loads(pickle.dumps(plan))
    assert len({each(*operands).tobytes() for each in [plan, copy] * 10}) == 1


@pytest.mark.parametrize(
    ("equation", "shape", "terms"),
    [("ni,ni,ni->i", (3,), 1), ("nij,njk,nkl->il", (2, 2), 4), ("nij,njk,nki->", (2, 2), 8)],
)
def test_the_error_of_a_fused_sum_does_not_grow_with_its_length(equation, shape, terms):
    einloom.set_num_threads(1)
    values, length = np.float32([0.7, 0.71, 0.72]), 16_000_000
    operands = [np.full((length, *shape), value) for value in values]
    expected = length * terms * values.prod(dtype="f8")
    np.testing.assert_allclose(einloom.einsum(equation, *operands), expected, rtol=2.5e-5)


def test_a_circuit_in_place_takes_no_second_state():
    code = """
        qubits, rng = 22, np.random.default_rng(0)
        wires, terms = list(range(qubits)), []
        for number in range(30):
            a, b = rng.choice(qubits, 2, False).tolist()
            before = [wires[a], wires[b]]
            wires[a], wires[b] = qubits + 2 * number, qubits + 2 * number + 1
            gate = np.linalg.qr(rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4)))[0]
            terms += [gate.astype("c8").reshape(2, 2, 2, 2), [wires[a], wires[b], *before]]
        state = rng.normal(size=(2,) * qubits).astype("c8")
        arguments = state, list(range(qubits)), *terms, wires
        einloom.set_num_threads(2)
        expected = einloom.einsum(*arguments, optimize=False)
        assert peak_of(lambda: einloom.einsum(*arguments, out=state)) < state.nbytes / 2
        assert abs(state - expected).max() < 1e-4
    """
    run_python(WATCHING_MEMORY + code)


def _saved_bytes(function, tensors):
    """Its result, and the bytes that autograd keeps for it beyond these tensors."""
    known, saved = {x.data_ptr() for x in tensors}, []

    def pack(tensor):
        saved.append(0 if tensor.data_ptr() in known else tensor.nbytes)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        return function(), sum(saved)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_gradients_of_chains_match_torch(dtype):
    rng, recomputed = np.random.default_rng(1), 0
    for equation, shapes in CHAINS.values():
        for share in (1, 0.5):
            tensors = [torch.from_numpy(small_integers(rng, shape, dtype)) for shape in shapes]
            wanted = [
                x.requires_grad_() for x in tensors if x is tensors[-1] or rng.random() < share
            ]
            ours, kept = _saved_bytes(lambda: einloom.einsum(equation, *tensors), tensors)  # noqa: B023
            theirs = torch.einsum(equation, *tensors)
            weights = torch.from_numpy(small_integers(rng, theirs.shape, dtype))
            assert_close(ours, theirs, rtol=0, atol=0)
            gradients = [torch.autograd.grad(x, wanted, weights) for x in (ours, theirs)]
            assert_close(*gradients, rtol=0, atol=0)
            recomputed += kept == 0 and share == 1
    # With four times the arithmetic, or a quarter of the lanes, storing them may always win.
    assert recomputed >= 1 or dtype == "c16" or einloom.info()["isa"] == "portable"


def test_recomputing_keeps_no_operand_that_pairs_would_not():
    equation, shapes = CHAINS["elements"]
    leaf, fixed, *weights = [torch.ones(shape, dtype=torch.float64) for shape in shapes]
    cubes = leaf.requires_grad_() * 1
    weights = [x.requires_grad_() for x in weights]
    result = einloom.einsum(equation, cubes, fixed, *weights, optimize=False)
    cubes += 1
    result.sum().backward()
    assert_close(leaf.grad, torch.full_like(leaf, 125))
    assert_close(weights[0].grad, torch.full_like(weights[0], 3001 * 16 * 25))
