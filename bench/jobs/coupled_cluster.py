"""PySCF's coupled cluster, to convergence: python -m bench.jobs.coupled_cluster METHOD MOLECULE."""

import sys
import time

from pyscf import cc, gto, scf

MOLECULES = {
    "water": "O 0 0 0.117; H 0 0.757 -0.469; H 0 -0.757 -0.469",
    "ethylene": "C 0 0 0.667; C 0 0 -0.667; H 0 0.923 1.238; H 0 -0.923 1.238;"
    "H 0 0.923 -1.238; H 0 -0.923 -1.238",
}

method, name, basis = sys.argv[1:]
molecule = gto.M(atom=MOLECULES[name], basis=basis, verbose=0)
solver = getattr(cc, method)(scf.RHF(molecule).run(conv_tol=1e-11))
integrals = solver.ao2mo()
start = time.perf_counter()
energy, *_ = solver.kernel(eris=integrals)
print(time.perf_counter() - start, energy)
