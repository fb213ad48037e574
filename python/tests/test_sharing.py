"""Sharing the cores with OpenBLAS and OpenMP. Each test watches threads in a new process."""

import os
import time

import pytest

from support import run_python

pytestmark = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2 or len({time.thread_time_ns() for _ in range(9)}) < 5,
    reason="it needs two cores, and a kernel that keeps exact accounts of threads",
)

TWO_THREADS = {f"{name}_NUM_THREADS": "2" for name in ("EINLOOM", "OPENBLAS", "OMP", "MKL")}
PRELUDE = """
        import os, threading, time
        def threads():
            return set(os.listdir("/proc/self/task"))
        def naps(thread):
            with open(f"/proc/self/task/{thread}/status") as lines:
                return next(int(x.split()[1]) for x in lines if x.startswith("voluntary"))
        def started_by(work):
            before = threads()
            work()
            return threads() - before
        alone = threads()
        import numpy as np, einloom
        a = np.ones((400, 400))
        def contract():
            assert (einloom.einsum("ij,jk", a, a) == 400).all()
        def forked(work):
            if (child := os.fork()) == 0:
                import signal
                signal.alarm(60)
                work()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("setting", ["0", "1"])
def test_openblas_workers_sleep_through_our_work_and_spin_again_after_their_own(setting):
    printed = run_python(
        f"""{PRELUDE}
        own = started_by(contract)
        import scipy.linalg
        workers = threads() - alone - own
        def naps_in(between):
            before = [naps(x) for x in workers]
            for _ in range(20):
                scipy.linalg.blas.dgemm(1, a, a), a @ a, between()
            return [naps(x) - n for x, n in zip(workers, before)]
        # On a busy machine, a worker may not get to run at all during a job.
        with_us = 0
        for _ in range(100 if {setting} else 1):
            if (with_us := with_us + min(naps_in(contract))) >= 10:
                break
        print(with_us, max(naps_in(lambda: None)), len(workers))
        """,
        EINLOOM_SHARE_CORES=setting,
        OPENBLAS_THREAD_TIMEOUT="30",
        **TWO_THREADS,
    )
    with_us, after_us, workers = map(int, printed.split())
    assert workers == 2 and after_us < 10 and (with_us >= 10) == (setting == "1")


@pytest.mark.parametrize("setting", ["0", "1"])
def test_a_spinning_team_does_our_work(setting):
    printed = run_python(
        f"""{PRELUDE}
        own = started_by(contract)
        import torch
        x = torch.rand(1000, 1000)
        def naps_in(rounds):
            before = sum(map(naps, own))
            for _ in range(rounds):
                x.softmax(1), contract(), time.sleep(0.001)
            return sum(map(naps, own)) - before
        print(min(naps_in(10) for _ in range(10)))
        """,
        EINLOOM_SHARE_CORES=setting,
        OMP_WAIT_POLICY="active",
        **TWO_THREADS,
    )
    assert (int(printed) == 0) == (setting == "1")


def test_a_team_that_its_owner_has_done_with_is_let_go():
    run_python(
        f"""{PRELUDE}
        own = started_by(contract)
        import torch
        x = torch.rand(1000, 1000)
        for _ in range(20):
            x.softmax(1), contract()
        before, deadline = sum(map(naps, own)), time.time() + 60
        streak = 0
        while streak < 100:
            contract(), time.sleep(0.0005)
            before, earlier = sum(map(naps, own)), before
            streak = streak + 1 if before > earlier else 0
            assert time.time() < deadline
        """,
        **TWO_THREADS,
    )


def test_no_team_is_left_where_there_was_none():
    run_python(
        f"""{PRELUDE}
        import hashlib, torch
        busy = threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha256", b"", b"", 10**6))
        busy.start()
        while busy.is_alive():
            contract(), time.sleep(0.002)
        forked(lambda: torch.ones(1000, 1000).softmax(1))
        """,
        **TWO_THREADS,
    )


def test_concurrent_callers_and_forks_beside_both():
    run_python(
        f"""{PRELUDE}
        import scipy.linalg, torch
        from concurrent.futures import ThreadPoolExecutor
        m = np.random.default_rng(0).random((300, 300))
        x = torch.from_numpy(m)
        expected, inverse = einloom.einsum("ij,jk", m, m), np.linalg.inv(m)
        def ours(_=None):
            assert (einloom.einsum("ij,jk", m, m) == expected).all()
        def all_three(_=None):
            for _ in range(15):
                assert np.allclose(m @ m, expected) and np.allclose(scipy.linalg.inv(m), inverse)
                assert np.allclose(x @ x, expected)
                ours()
        with ThreadPoolExecutor(3) as pool:
            others = pool.map(all_three, range(3))
            all_three(), list(others)
            # OpenBLAS itself cannot be forked in mid-call, so only we are busy meanwhile.
            others = pool.map(ours, range(600))
            for _ in range(10):
                x.softmax(1), ours()
                forked(lambda: [(ours(), m @ m, time.sleep(0.005)) for _ in range(5)])
            list(others)
        """,
        **TWO_THREADS,
    )


def test_a_child_that_imports_us_after_the_fork_leaves_its_parents_team_alone():
    run_python(
        """
        import hashlib, os, signal, threading, time, numpy as np, torch
        torch.rand(1000, 1000).softmax(1)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            import einloom
            busy = threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha256", b"", b"", 10**6))
            busy.start()
            while busy.is_alive():
                einloom.einsum("ij,jk", a := np.ones((300, 300)), a), time.sleep(0.002)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        """,
        **TWO_THREADS,
    )
