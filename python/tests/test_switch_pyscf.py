"""Under the switch, PySCF's functions do what they did."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyscf import cc, gto, lib, scf
from pyscf.lib.numpy_helper import contract

import einloom
from strategies import SEEDS, examples
from support import scattered, small_integers
from switching import is_served

EQUATIONS = [
    *("abc,cde->ebad", "abcd,dbe->eca", "abc,bc->a", "abc,abd->dca", "abc,dcb", "aab,bcd->dc"),
    *("abc->ca", "abc->cab", "...c,cde->...ed", "abc,cde,eb->da", "ab, bc -> ca"),
]


@pytest.fixture(autouse=True)
def _without_pytblis(monkeypatch):
    """With it, `einsum` refuses `alpha` and `beta`."""
    monkeypatch.setattr(lib.numpy_helper, "EINSUM_BACKEND", None)


@examples(200)
@given(
    st.sampled_from(EQUATIONS),
    SEEDS,
    st.sampled_from(
        [{}] * 3 + [{"alpha": 0.5}, {"alpha": 2j}, {"beta": 0}, {"beta": -1, "alpha": 2}]
    ),
)
def test_random_einsums_on_both_sides_of_its_threshold(equation, seed, scalars):
    rng = np.random.default_rng(seed)
    extent = dict(zip("abcde", rng.choice([3, 9, 10, 11], 5), strict=True))
    terms = equation.replace(" ", "").replace("...", "ab").split("->")[0].split(",")
    operands = [
        scattered(
            rng, small_integers(rng, [extent[x] for x in term], rng.choice(["f8", "f8", "c16"]))
        )
        for term in terms
    ]
    model = lib.einsum(equation, *operands)

    def call():
        out = {"out": np.ones_like(model)} if "beta" in scalars else {}
        return lib.einsum(equation, *operands, **scalars, **out)

    assert is_served(call, operands) or "aa" in equation


def test_other_forms_of_call_are_served(rng, tmp_path):
    a = small_integers(rng, (30, 30))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = a
        assert is_served(lambda: lib.einsum("ij,jk->ki", file["a"], lib.tag_array(a, name="a")))
    assert is_served(lambda: contract("ij,jk->ki", a, a, 2, 3, a.copy()))


def test_errors_and_oddities_are_the_owners(rng):
    a = small_integers(rng, (30, 30))
    for call in [
        lambda: lib.einsum("ij,jk->ik", a, a[1:]),
        lambda: lib.einsum("ij,jk->ik", a, a * np.nan, alpha=0),
        lambda: lib.einsum("ij,jk->ik", a, a, beta=1),
        lambda: lib.einsum("ij,jk->ik", a, a, beta=1j, out=a.copy()),
        lambda: lib.einsum("ij,jk->ik", a.astype("f4"), a.astype("f4"), alpha="2"),
        lambda: contract("ij,jk->ik", a),
        lambda: contract("ij,jk->ik", a, a, a),
    ]:
        assert not is_served(call)


@pytest.mark.parametrize("method", [cc.RCCSD, cc.GCCSD, cc.UCCSD])
def test_coupled_cluster_has_the_same_energy(method):
    mean_field = scf.RHF(gto.M(atom="Li 0 0 0; H 0 0 1.6", basis="6-31g", verbose=0)).run()
    expected = method(mean_field).run().e_corr
    with einloom.accelerate() as switch:
        assert method(mean_field).run().e_corr == pytest.approx(expected, abs=1e-10)
    assert switch.served > 300 and switch.handed_back < switch.served / 10
    assert "pyscf.contract" in str(switch)
