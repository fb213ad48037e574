"""The argument `conj`."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import einloom
from strategies import SEEDS, einsums, examples
from support import awkward_copies, numpy_bytes_allocated, ring, scattered, small_integers

KINDS = {
    "numpy": lambda rng, x: scattered(rng, x),
    "awkward": lambda rng, x: list(awkward_copies(x))[rng.integers(3)],
    "torch": lambda rng, x: torch.from_numpy(np.array(x.conj())).conj(),
    "jax": lambda rng, x: jnp.asarray(x),
}


@examples(250)
@given(einsums(), SEEDS, st.sampled_from(list(KINDS)), st.sampled_from([None, "c8", "c16"]))
def test_random_einsums_and_plans(case, seed, kind, out):
    (equation, shapes), rng = case, np.random.default_rng(seed)
    arrays = [small_integers(rng, shape, rng.choice(["c8", "c8", "f4"])) for shape in shapes]
    conj = rng.random(len(shapes)) < 0.5
    seen = [x.conj() if flag else x for x, flag in zip(arrays, conj, strict=True)]
    expected = np.einsum(equation, *seen)
    operands = [KINDS[kind](rng, x) for x in arrays]
    into = out and np.empty(np.shape(expected), out)
    for _ in range(2):
        result = einloom.einsum(equation, *operands, conj=tuple(conj.tolist()), out=into)
        assert_array_equal(result.resolve_conj() if torch.is_tensor(result) else result, expected)
    plan = pickle.loads(pickle.dumps(einloom.plan(equation, *operands, conj=conj)))
    for _ in range(2):
        assert_array_equal(plan(*operands), expected)


def test_a_sliced_plan(rng):
    equation, real = ring(rng)
    operands = [x + 1j * x[::-1] for x in real]
    plan = einloom.plan(equation, *operands, conj=[1, 0, 0, 1], memory_limit=30_000)
    assert plan.num_slices > 1
    seen = operands[0].conj(), *operands[1:3], operands[3].conj()
    assert_array_equal(plan(*operands), np.einsum(equation, *seen, optimize=True))


def test_it_costs_no_copy(rng):
    z = small_integers(rng, (20_000, 4), "c16")
    gram = einloom.plan("ki,kj->ij", z, z, conj=(True, False))
    assert gram.peak_bytes < z.nbytes / 4
    held = numpy_bytes_allocated(lambda: einloom.einsum("ki,kj->ij", z, z, conj=(True, False)))
    assert held < z.nbytes / 4


def test_gradients():
    z = torch.rand(3, 2, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(lambda z: einloom.einsum("ki,kj", z, z, conj=(True, False)), z)
    assert torch.autograd.gradcheck(einloom.plan("ki,kj", z, z, conj=(False, True)), (z, z))


@pytest.mark.parametrize("function", [einloom.einsum, einloom.plan])
def test_bad_flags(function):
    z = np.ones(2, complex)
    with pytest.raises(ValueError, match="conj has 1 flags but there are 2 operands"):
        function("i,i", z, z, conj=[True])
    for conj in True, "ab", (0, 2), (None, True):
        with pytest.raises(TypeError, match="not True or False for each operand"):
            function("i,i", z, z, conj=conj)
