"""TeNPy's two-site DMRG on a spin-1 Heisenberg chain: two sweeps, once it has reached the bond."""

import sys
import time

from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
from tenpy.models.spins import SpinChain
from tenpy.networks.mps import MPS

SITES, SWEEPS = 32, 2
bond = int(sys.argv[1])
model = SpinChain({"L": SITES, "S": 1, "conserve": "Sz"})
spins = ["up", "down"] * (SITES // 2)
state = MPS.from_product_state(model.lat.mps_sites(), spins, unit_cell_width=SITES)
truncation = {"chi_max": bond, "svd_min": 1e-14, "trunc_cut": None}
engine = TwoSiteDMRGEngine(state, model, {"trunc_params": truncation})
while max(state.chi) < bond:
    engine.sweep()

start = time.perf_counter()
for _ in range(SWEEPS):
    engine.sweep()
print(time.perf_counter() - start, engine.update_stats["E_total"][-1])
