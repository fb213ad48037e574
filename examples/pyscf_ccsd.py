"""PySCF's restricted coupled cluster, with every einsum in it run by einloom.

Run it as `python examples/pyscf_ccsd.py`. It needs `pip install pyscf`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from pyscf import gto, scf
from pyscf.cc.rccsd import RCCSD

import einloom

WATER = "O 0 0 0; H 0 0.757 0.587; H 0 -0.757 0.587"  # In angstroms.
WATER_CORRELATION_ENERGY = -0.21334323  # In hartrees, with the cc-pVDZ basis.


@contextlib.contextmanager
def contractions_on(einsum: Callable[..., Any]) -> Iterator[None]:
    """PySCF calls both its own einsum and NumPy's. Inside this, they are `einsum`."""
    with mock.patch("pyscf.lib.einsum", einsum), mock.patch("numpy.einsum", einsum):
        yield


def main() -> None:
    mean_field = scf.RHF(gto.M(atom=WATER, basis="cc-pVDZ", verbose=0)).run(conv_tol=1e-11)
    solver = RCCSD(mean_field).set(conv_tol=1e-10)
    with contractions_on(einloom.einsum):
        energy, _, _ = solver.kernel()
    print(f"RCCSD correlation energy of water: {energy:.8f} (known: {WATER_CORRELATION_ENERGY})")
    if abs(energy - WATER_CORRELATION_ENERGY) > 1e-7:
        raise SystemExit("the energy is wrong")


if __name__ == "__main__":
    main()
