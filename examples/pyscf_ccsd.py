"""PySCF's restricted coupled cluster, with every einsum in it run by einloom.

Run it as `python examples/pyscf_ccsd.py`. It needs `pip install pyscf`.
"""

from __future__ import annotations

from pyscf import cc, gto, scf

import einloom

WATER = "O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587"  # In angstroms.
WATER_CORRELATION_ENERGY = -0.21334323  # In hartrees, with the cc-pVDZ basis.


def main() -> None:
    mean_field = scf.RHF(gto.M(atom=WATER, basis="cc-pVDZ", verbose=0)).run(conv_tol=1e-11)
    solver = cc.RCCSD(mean_field).set(conv_tol=1e-10)
    with einloom.accelerate("numpy", "pyscf") as switch:
        energy, _, _ = solver.kernel()
    print(switch)
    print(f"RCCSD correlation energy of water: {energy:.8f} (known: {WATER_CORRELATION_ENERGY})")
    if abs(energy - WATER_CORRELATION_ENERGY) > 1e-7:
        raise SystemExit("the energy is wrong")


if __name__ == "__main__":
    main()
