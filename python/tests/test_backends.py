"""einloom under opt_einsum and cotengra."""

import cotengra
import numpy as np
import opt_einsum.testing
import pytest
import torch
from numpy.testing import assert_allclose

import einloom


@pytest.fixture(params=[np.asarray, torch.from_numpy], ids=["numpy", "torch"])
def network(request, rng):
    equation, shapes = opt_einsum.testing.rand_equation(40, 3, n_out=2, d_max=3, seed=1)
    arrays = [rng.random(shape) for shape in shapes]
    return equation, list(map(request.param, arrays)), opt_einsum.contract(equation, *arrays)


def test_opt_einsum(network):
    equation, operands, expected = network
    result = opt_einsum.contract(equation, *operands, backend="einloom")
    assert type(result) is type(operands[0])
    assert_allclose(result, expected)
    assert_allclose(einloom.einsum(equation, *operands), expected)
    out = result * 0
    assert_allclose(opt_einsum.contract(equation, *operands, backend="einloom", out=out), expected)


@pytest.mark.parametrize("prefer_einsum", [False, True])
def test_cotengra_with_sliced_output_labels_and_stripped_exponents(network, prefer_einsum):
    equation, operands, expected = network
    tree = cotengra.einsum_tree(equation, *(x.shape for x in operands), optimize="greedy")
    options = {"backend": "einloom", "prefer_einsum": prefer_einsum}
    assert_allclose(tree.contract(operands, **options), expected)
    tree.remove_ind_(tree.output[1])
    tree.slice_(target_slices=2)
    assert_allclose(tree.contract(operands, **options), expected)
    mantissa, exponent = tree.contract(operands, strip_exponent=True, **options)
    assert_allclose(mantissa * 10**exponent, expected)


def test_cotengra_with_one_operand():
    assert_allclose(cotengra.einsum("ij->ij", np.eye(2), backend="einloom"), np.eye(2))


@pytest.mark.parametrize(
    "name",
    [
        *("auto", "auto-hq", "optimal", "dp", "dynamic-programming", "branch-all", "branch-1"),
        *("branch-2", "greedy", "eager", "opportunistic", "random-greedy", "random-greedy-128"),
    ],
)
def test_optimize_takes_opt_einsums_names(rng, name):
    a = rng.random((5, 5))
    assert opt_einsum.paths.get_path_fn(name)
    assert_allclose(einloom.einsum("ij,jk,kl,lm", a, a, a, a, optimize=name), a @ a @ a @ a)


def test_optimize_takes_a_tree_of_cotengras(network):
    equation, operands, expected = network
    tree = cotengra.einsum_tree(equation, *(x.shape for x in operands), optimize="greedy")
    assert_allclose(einloom.einsum(equation, *operands, optimize=tree), expected)
    path = einloom.plan(equation, *operands, optimize=tree).path
    assert list(map(sorted, path)) == list(map(sorted, tree.get_path()))
    with pytest.raises(ValueError, match="path"):
        einloom.einsum("i,i", [1], [2], optimize=tree)
