"""quimb's two-site DMRG, on a Heisenberg chain at bond 128."""

import time

import quimb.tensor as qtn

SITES, BOND, SWEEPS = 24, 128, 2
hamiltonian = qtn.MPO_ham_heis(SITES)
# The first use of quimb compiles some of its functions.
qtn.DMRG2(qtn.MPO_ham_heis(12), bond_dims=32, cutoffs=0.0).solve(max_sweeps=2)

guess = qtn.MPS_rand_state(SITES, BOND, seed=0)
solver = qtn.DMRG2(hamiltonian, bond_dims=BOND, cutoffs=0.0, p0=guess)
start = time.perf_counter()
solver.solve(tol=0.0, max_sweeps=SWEEPS)
print(time.perf_counter() - start, solver.energy.real)
