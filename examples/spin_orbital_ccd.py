"""Coupled cluster doubles in spin orbitals, where antisymmetry spares most of the ladder terms.

Run it as `python examples/spin_orbital_ccd.py`. It needs `pip install pyscf`, for the integrals
and for an energy to compare with. The labels i to l are occupied orbitals, and a to d virtual ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from pyscf import gto, scf
from pyscf.cc.ccd import CCD

from einloom import Symmetric, einsum, plan

WATER = "O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587"  # In angstroms.
MOST_ITERATIONS = 100


def antisymmetric(x: Any) -> Symmetric:
    """In its first two axes, and in its last two."""
    return Symmetric(x, odd=[(1, 0, 2, 3), (0, 1, 3, 2)])


def integrals(mean_field: Any) -> Any:
    """<pq||rs>, where each spatial orbital is followed by its twin of the other spin."""
    c = mean_field.mo_coeff
    atomic = Symmetric(mean_field.mol.intor("int2e"), even=[(1, 0, 2, 3), (2, 3, 0, 1)], check=True)
    spatial = einsum("wxyz,wp,xr,yq,zs->pqrs", atomic, c, c, c, c)
    coulomb = np.kron(spatial, einsum("pr,qs->pqrs", np.eye(2), np.eye(2)))
    return coulomb - coulomb.transpose(0, 1, 3, 2)


def correlation_energy(mean_field: Any) -> float:
    v, levels = integrals(mean_field), mean_field.mo_energy.repeat(2)
    o, u = slice(mean_field.mol.nelectron), slice(mean_field.mol.nelectron, None)
    oovv, vvvv, oooo = (antisymmetric(v[p, p, q, q]) for p, q in [(o, u), (u, u), (o, o)])
    gaps = levels[o, None] - levels[u]
    denominators = gaps[:, None, :, None] + gaps[None, :, None, :]

    t, energy = antisymmetric(oovv.array / denominators), 0.0
    print(plan("abcd,ijcd->ijab", vvvv, t))
    for _ in range(MOST_ITERATIONS):
        # Each of these terms stands for four, which exchange i with j, and a with b.
        r = einsum("kbcj,ikac->ijab", v[o, u, u, o], t)
        einsum("klcd,ikac,jlbd->ijab", oovv, t, t, out=r, alpha=1 / 2, beta=1)
        einsum("klcd,ijac,klbd->ijab", oovv, t, t, out=r, alpha=-1 / 4, beta=1)
        einsum("klcd,ikab,jlcd->ijab", oovv, t, t, out=r, alpha=-1 / 4, beta=1)
        r = r - r.transpose(1, 0, 2, 3)
        r = r - r.transpose(0, 1, 3, 2) + oovv.array

        # The ladders have all three exchanges, and so has the intermediate of the last.
        einsum("abcd,ijcd->ijab", vvvv, t, out=r, alpha=1 / 2, beta=1)
        einsum("klij,klab->ijab", oooo, t, out=r, alpha=1 / 2, beta=1)
        einsum("klcd,ijcd,klab->ijab", oovv, t, t, out=r, alpha=1 / 4, beta=1)

        t = antisymmetric(r / denominators)
        before, energy = energy, float(einsum("ijab,ijab->", oovv, t, alpha=1 / 4))
        if abs(energy - before) < 1e-11:
            return energy
    raise SystemExit("the amplitudes did not converge")


def main() -> None:
    mean_field = scf.RHF(gto.M(atom=WATER, basis="cc-pVDZ", verbose=0)).run(conv_tol=1e-12)
    ours, theirs = correlation_energy(mean_field), CCD(mean_field).run(conv_tol=1e-11).e_corr
    print(f"CCD correlation energy of water: {ours:.9f} (PySCF: {theirs:.9f})")
    if abs(ours - theirs) > 1e-8:
        raise SystemExit("the energy is wrong")


if __name__ == "__main__":
    main()
