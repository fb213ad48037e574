"""TeNPy's DMRG on a spin-1 Heisenberg chain, with its block-sparse products run by einloom.

Run it as `python examples/tenpy_dmrg.py`. It needs `pip install physics-tenpy`.
"""

from __future__ import annotations

import time

from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
from tenpy.models.spins import SpinChain
from tenpy.networks.mps import MPS

import einloom

SITES, BOND, SWEEPS = 12, 48, 4


def ground_state_energy(who: str) -> float:
    model = SpinChain({"L": SITES, "S": 1, "conserve": "Sz"})
    spins = ["up", "down"] * (SITES // 2)
    state = MPS.from_product_state(model.lat.mps_sites(), spins, unit_cell_width=SITES)
    engine = TwoSiteDMRGEngine(state, model, {"trunc_params": {"chi_max": BOND}})
    start = time.perf_counter()
    for _ in range(SWEEPS):
        engine.sweep()
    energy = float(engine.update_stats["E_total"][-1])
    print(f"{who}: energy {energy:.10f}, in {time.perf_counter() - start:.2f} s")
    return energy


def main() -> None:
    alone = ground_state_energy("TeNPy alone")
    with einloom.accelerate("tenpy") as switch:
        served = ground_state_energy("with einloom")
    print(switch)
    if switch.served == 0 or abs(served - alone) > 1e-10:
        raise SystemExit("the energy is wrong, or einloom did not compute it")


if __name__ == "__main__":
    main()
