"""Networks of tensors that conserve charges, made by TeNPy and converted for the others."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tenpy.linalg import np_conserved as npc


@dataclass(frozen=True)
class Network:
    """TeNPy and symmray take the tensors from left to right, as their own programs do."""

    terms: tuple[str, ...]
    tensors: tuple[Any, ...]

    @property
    def equation(self) -> str:
        labels = "".join(self.terms)
        return f"{','.join(self.terms)}->{''.join(x for x in labels if labels.count(x) == 1)}"

    def by_pairs(self, tensordot: Any, tensors: Any) -> Any:
        result, labels = tensors[0], self.terms[0]
        for tensor, term in zip(tensors[1:], self.terms[1:], strict=True):
            shared = [x for x in labels if x in term]
            axes = [labels.index(x) for x in shared], [term.index(x) for x in shared]
            result = tensordot(result, tensor, axes)
            labels = "".join(x for x in labels + term if x not in shared)
        return result


def _random(legs: list[Any], seed: int) -> Any:
    return npc.Array.from_func(np.random.default_rng(seed).standard_normal, legs)


def _leg(charges: Any, values: Any, extents: Any, sign: int) -> Any:
    return npc.LegCharge.from_qind(charges, np.cumsum([0, *extents]), values, sign)


def enlarged_corner(file: Path) -> Network:
    """Two edge tensors, a PEPS site and its conjugate, from a file of yastn_benchmarks."""
    shapes = json.loads(file.read_text())
    charges = npc.ChargeInfo([2 if x == "Z2" else 1 for x in shapes.pop("symmetry").split("x")])
    legs = {
        name: _leg(charges, leg["charges"], leg["dimensions"], leg["signature"])
        for name, leg in shapes.items()
    }
    inner = "sa" if "a_leg_a" in legs else "s"
    site = _random([legs[f"a_leg_{x}"] for x in "tlbr" + inner], 0)
    up, right = legs["a_leg_t"], legs["a_leg_r"]
    top = _random([legs["Tt_leg_l"], up.conj(), up, legs["Tt_leg_r"]], 1)
    side = _random([top.legs[-1].conj(), right.conj(), right, legs["Tr_leg_b"]], 2)
    return Network(("xtTy", "yrRz", "tlbr" + inner, "TLBR" + inner), (top, side, site, site.conj()))


def two_site_product(bond: int) -> Network:
    """The effective Hamiltonian of a spin-1 Heisenberg chain, applied to two sites."""
    from tenpy.models.spins import SpinChain

    model = SpinChain({"L": 4, "S": 1, "conserve": "Sz"})
    first, second = (model.H_MPO.get_W(i).transpose(["wL", "wR", "p", "p*"]) for i in (1, 2))
    # A ground state's sectors are close to a Gaussian in Sz, which widens slowly with the bond.
    spins = np.arange(-12, 13)
    weights = np.exp(-0.5 * (spins / (0.3 * np.log(bond))) ** 2)
    extents = np.diff(np.rint(np.cumsum([0, *weights]) * bond / weights.sum())).astype(int)
    leg = _leg(first.chinfo, 2 * spins[extents > 0, None], extents[extents > 0], 1)
    left = _random([leg, first.legs[0].conj(), leg.conj()], 0)
    state = _random([leg, first.legs[2], second.legs[2], leg.conj()], 1)
    right = _random([leg, second.legs[1].conj(), leg.conj()], 2)
    return Network(("Aua", "apqb", "uvPp", "vwQq", "bwB"), (left, state, first, second, right))


def for_einloom(einloom: Any, array: Any) -> Any:
    sections = [np.diff(leg.slices) for leg in array.legs]
    return einloom.BlockSparse(sections, array._qdata, array._data)


def for_symmray(array: Any) -> Any:
    """It has one section for each charge. A Z2 beside two U(1)s is their parity, so it goes."""
    import symmray

    def name(charge: Any) -> Any:
        return int(charge[0]) if len(charge) == 1 else (int(charge[0]), int(charge[1]))

    array = array.sort_legcharge(sort=True, bunch=True)[1]
    indices = [
        symmray.BlockIndex(
            dict(zip(map(name, leg.charges), np.diff(leg.slices).tolist(), strict=True)),
            dual=leg.qconj < 0,
        )
        for leg in array.legs
    ]
    blocks = {
        tuple(name(leg.charges[i]) for leg, i in zip(array.legs, place, strict=True)): block
        for place, block in zip(array._qdata, array._data, strict=True)
    }
    kind = symmray.U1Array if array.chinfo.qnumber == 1 else symmray.U1U1Array
    return kind(indices, name(array.qtotal), blocks)
