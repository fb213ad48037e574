"""Under the switch, PyTorch's functions do what they did."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import einloom
from strategies import SEEDS, einsums, examples
from support import scattered, small_integers
from switching import is_served


def tensor(rng, shape, dtype="f8"):
    made = torch.from_numpy(scattered(rng, small_integers(rng, shape, dtype), steps=(1, 1, 2)))
    return made.conj() if rng.random() < 0.3 else made


@examples(400)
@given(einsums(), SEEDS, st.sampled_from(["f4", "f8", "c16", "i4"]), st.booleans())
def test_random_einsums_and_their_gradients(case, seed, dtype, is_recorded):
    (equation, shapes), rng = case, np.random.default_rng(seed)
    is_recorded &= dtype != "i4"
    operands = [tensor(rng, shape, dtype) for shape in shapes]
    leaves = [x.requires_grad_() for x in operands[seed % len(shapes) :] if is_recorded]
    served = is_served(lambda: torch.einsum(equation, *operands))
    has_diagonal = any(term.count(x) > 1 for term in re.split(",|->", equation) for x in "abcAB")
    assert served or is_recorded or dtype == "i4" or len(shapes) == 1 or has_diagonal
    if leaves:
        result = torch.einsum(equation, *operands)
        weights = tensor(rng, result.shape, dtype)
        with einloom.accelerate("torch"):
            ours = torch.autograd.grad(torch.einsum(equation, *operands), leaves, weights)
        assert_close(ours, torch.autograd.grad(result, leaves, weights), rtol=0, atol=0)


def test_other_forms_of_call_are_served(rng):
    a, b = tensor(rng, (3, 4, 5)), torch.nn.Parameter(tensor(rng, (5, 4, 2)))
    large = [tensor(rng, shape).requires_grad_() for shape in [(90, 80), (80, 70, 3), (70, 60)]]
    for call in [
        lambda: torch.einsum("ijk,kjl->li", [a, b]),
        lambda: torch.einsum(a, [..., 1, 2], b, [2, 1, 3], [3, ...]),
        lambda: torch.einsum("ij,jkm,kl->lmi", *large),
        lambda: torch.tensordot(a, b, 1),
        lambda: torch.tensordot(a, b, dims=([1, 2], [1, 0])),
        lambda: torch.tensordot(a, a, 3),
        lambda: torch.tensordot(a, a[:, :1], ([1], [1])),
    ]:
        assert is_served(call)


def test_a_large_product_that_blas_takes_as_it_is_goes_back(monkeypatch):
    monkeypatch.setattr("einloom._switch.for_torch._HAS_TUNED_BLAS", True)
    a, b = torch.ones(2, 256, 2, 256), torch.ones(256, 260)
    assert not is_served(lambda: torch.einsum("abck,kj->jabc", a, b))
    assert is_served(lambda: torch.einsum("abck,kj->abcj", a.transpose(1, 2), b))
    assert is_served(lambda: torch.einsum("abck,kj->abcj", a[:1], b))


@pytest.mark.parametrize("is_faster", [False, True])
def test_bfloat16_goes_to_whoever_is_faster(monkeypatch, is_faster):
    monkeypatch.setattr("einloom._switch.for_torch._HAS_FASTER_BFLOAT16", is_faster)
    a = torch.ones(3, 5 + is_faster, dtype=torch.bfloat16)
    assert is_served(lambda: torch.einsum("ik,jk", a, a).float()) != is_faster


def test_errors_are_the_owners(rng):
    a = tensor(rng, (3, 4))
    for call in [
        lambda: torch.einsum("ij"),
        lambda: torch.einsum("ij,jk", a, a),
        lambda: torch.einsum("ij,kj", a, a.float()),
        lambda: torch.einsum("ij,kj", a, a.numpy()),
        lambda: torch.einsum("01,21", a, a),
        lambda: torch.einsum("ij,kj", a, a, out=a),
        lambda: torch.einsum(a, [0, 60], a, [0, 60]),
        lambda: torch.tensordot(a, a, 1),
        lambda: torch.tensordot(a, a, -1),
        lambda: torch.tensordot(a, a, (0, 0)),
    ]:
        with pytest.raises((RuntimeError, TypeError, ValueError)):
            call()
        assert not is_served(call)


def product(a: torch.Tensor, b: torch.Tensor):
    return torch.einsum("ij,jk->ki", a, b) + torch.tensordot(a, b, 1)


@pytest.mark.parametrize(
    "transform",
    [
        torch.func.jacfwd,
        torch.func.jacrev,
        torch.autocast("cpu"),
        lambda f: torch.compile(f, backend="aot_eager", fullgraph=True),
        lambda f: lambda a, b: torch.vmap(f)(a[None], b[None]),
        lambda f: lambda a, b: f(a.to_sparse().to_dense(), torch._neg_view(b)),
        torch.fx.symbolic_trace,
    ],
)
def test_whoever_is_watching_sees_pytorchs_own(rng, transform):
    a, b = tensor(rng, (3, 3), "f4"), tensor(rng, (3, 3), "f4")
    with einloom.accelerate("torch") as switch:
        ours = transform(product)(a, b)
    assert_close(ours, transform(product)(a, b))
    assert switch.served == 0 or transform is torch.fx.symbolic_trace  # Its graph runs eagerly.


def test_a_result_is_a_tensor_like_any_other(rng):
    a, b = tensor(rng, (4, 4)).requires_grad_(), tensor(rng, (4, 4)).requires_grad_()
    with einloom.accelerate("torch") as switch:
        assert torch.autograd.gradgradcheck(product, (a, b))
        assert torch.autograd.gradcheck(
            lambda *x: checkpoint(product, *x, use_reentrant=False), (a, b)
        )
        assert torch.autograd.gradcheck(lambda *x: torch.einsum("ij,jk->ki", *x).mul_(2), (a, b))
        with torch.inference_mode():
            assert torch.einsum("ij,jk", a, b).resize_(9, 9).is_inference()
        result = torch.einsum("ij,jk", a, changed := b * 1).sum()
        changed += 1
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.backward()
    assert switch.served > 10 and switch.handed_back == 0
