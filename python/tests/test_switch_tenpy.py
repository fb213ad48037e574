"""Under the switch, TeNPy's `tensordot` does what it did."""

import pickle

import numpy as np
import pytest
from tenpy.linalg import np_conserved as npc
from tenpy.linalg.np_conserved import tensordot

import einloom
from structured import FLOATS
from support import small_integers


def random_leg(rng, charges):
    sections = rng.integers(1, 5)
    slices = np.cumsum([0, *rng.integers(1, 6, sections)])
    values = charges.make_valid(rng.integers(-1, 2, (sections, charges.qnumber)))
    return npc.LegCharge.from_qind(charges, slices, values, rng.choice([1, -1]))


def random_array(rng, legs, labels, dtype):
    total = sum(leg.get_charge(rng.integers(leg.block_number)) for leg in legs)
    fill = lambda shape: small_integers(rng, shape, dtype)  # noqa: E731
    array = npc.Array.from_func(fill, legs, dtype, total, labels=labels).ipurge_zeros(0)
    if rng.random() < 0.3:
        array._data = [np.asfortranarray(block) for block in array._data]
    return array.transpose(rng.permutation(len(legs)))


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if not isinstance(theirs, npc.Array):
        assert ours == theirs
        return
    ours.test_sanity()
    assert vars(ours).keys() == vars(theirs).keys()
    assert all(x is y for x, y in zip(ours.legs, theirs.legs, strict=True))
    for name in "shape", "rank", "dtype", "chinfo", "_labels", "_qdata_sorted":
        assert getattr(ours, name) == getattr(theirs, name), name
    for name in "qtotal", "_qdata":
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert type(ours._data) is list
    for x, y in zip(ours._data, theirs._data, strict=True):
        np.testing.assert_array_equal(x, y, strict=True)
        assert x.flags.c_contiguous
        assert x.flags.writeable


@pytest.mark.parametrize("moduli", [[], [1], [2], [1, 3]])
def test_random_products(rng, moduli):
    charges = npc.ChargeInfo(moduli)
    served = 0
    for _ in range(60):
        shared = [random_leg(rng, charges) for _ in range(rng.integers(0, 3))]
        own = [[random_leg(rng, charges) for _ in range(rng.integers(not shared, 3))] for _ in "ab"]
        names = [f"s{i}" for i in range(len(shared))]
        duals = [f"{x}*" for x in names]
        types = rng.choice([*FLOATS, "int64"], 2) if rng.random() < 0.3 else ["float64"] * 2
        a = random_array(rng, shared + own[0], names + ["x", "y"][: len(own[0])], types[0])
        conjugates = [
            leg.conj() if rng.random() < 0.7 else leg.flip_charges_qconj().conj() for leg in shared
        ]
        b = random_array(rng, conjugates + own[1], duals + ["y", None][: len(own[1])], types[1])
        axes = names, duals
        if rng.random() < 0.3:
            axes = a.get_leg_indices(names), [i - b.rank for i in b.get_leg_indices(duals)]
        elif len(shared) == 1:
            axes = "s0", "s0*"
        theirs = tensordot(a, b, axes)
        with einloom.accelerate("tenpy") as switch:
            for _ in range(2):
                assert_same(tensordot(a, b, axes=axes), theirs)
        served += switch.served
    assert served > 40


def test_results_live_on_as_ordinary_arrays(rng):
    leg = npc.LegCharge.from_qflat(npc.ChargeInfo([1]), [0, 0, 1, 1, 1, 2]).bunch()[1]
    a = npc.Array.from_func(rng.random, [leg, leg.conj()])
    with einloom.accelerate("tenpy") as switch:
        square = tensordot(a, a, 1)
    assert (switch.served, switch.handed_back) == (1, 0)
    assert "tenpy.tensordot ab,bd->ad" in str(switch)
    square *= 2
    square.iadd_prefactor_other(1.0, a)
    x = a.to_ndarray()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(square)).to_ndarray(), 2 * x @ x + x)


def test_errors_are_tenpys_own(rng):
    charges = npc.ChargeInfo([1])
    leg, other, longer = (
        npc.LegCharge.from_qind(charges, slices, values)
        for slices, values in [
            ([0, 1, 3], [[0], [1]]),
            ([0, 1, 3], [[0], [2]]),
            ([0, 2, 3], [[0], [1]]),
        ]
    )
    a, b, c = (
        npc.Array.from_func(np.ones, [x, x.conj()], labels=["i", "j"]) for x in (leg, other, longer)
    )
    foreign = npc.Array.from_ndarray_trivial(np.ones((3, 3)))
    for arguments in [
        *[(a, x, 1) for x in (b, c, foreign, np.ones((3, 3)))],
        *[(a, a, axes) for axes in [("i", "i"), ("j", "k"), ([1], [0, 1]), ([1, 1], [0, 0]), 2]],
        (a,),
    ]:
        with pytest.raises(Exception) as theirs:
            tensordot(*arguments)
        with einloom.accelerate("tenpy"), pytest.raises(theirs.type) as ours:
            tensordot(*arguments)
        assert str(ours.value) == str(theirs.value)
