"""Threads, forks, signals, imports and exit."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import einloom
from support import run_python, small_integers

# Years of work, in slices of a millisecond or so.
ENDLESS = """
        import numpy as np, einloom
        ones = np.broadcast_to(1.0, (10_000, 10_000))
        equation, operands = "ab,ac,ad,bc,bd,cd->", [ones] * 6
        plan = einloom.plan(equation, *operands, memory_limit=100_000)
"""


def test_threads_can_be_set_directly_and_through_threadpoolctl():
    einloom.set_num_threads(3)
    assert einloom.get_num_threads() == einloom.info()["threads"] == 3
    (entry,) = [x for x in threadpoolctl.threadpool_info() if x["internal_api"] == "einloom"]
    assert (entry["num_threads"], entry["version"]) == (3, einloom.__version__)
    with threadpoolctl.threadpool_limits(1):
        assert einloom.get_num_threads() == 1
    assert einloom.get_num_threads() == 3
    for bad in (0, -1, 10**30):
        with pytest.raises(ValueError, match=r"^set_num_threads: "):
            einloom.set_num_threads(bad)


def test_eight_callers_at_once(rng):
    arrays = [small_integers(rng, (n, n)) for n in (3, 40, 200, 201)] * 20
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda a: einloom.einsum("ij,jk,kl", a, a, a), arrays)
        for a, result in zip(arrays, results, strict=True):
            assert_array_equal(result, a @ a @ a)


def test_other_threads_run_while_the_result_is_half_written():
    a, out = np.ones((1500, 1500)), np.zeros((1500, 1500))

    def saw_it_half_written():
        out[...] = 0
        worker = threading.Thread(target=lambda: einloom.einsum("ij,jk", a, a, out=out))
        worker.start()
        seen = False
        while worker.is_alive() and not seen:
            seen = out[0, 0] != 0 and out[-1, -1] != 1500
        worker.join()
        return seen

    einloom.set_num_threads(1)
    assert any(saw_it_half_written() for _ in range(20))


def test_importing_brings_in_no_framework():
    output = run_python(
        """
        import sys, einloom
        einloom.einsum("i,i", [1], [2])
        print(einloom.get_num_threads(), {"torch", "jax", "cupy", "mpi4py"} & set(sys.modules))
        """,
        EINLOOM_NUM_THREADS="5",
    )
    assert output == "5 set()\n"


def test_both_sides_of_a_fork_work_while_another_thread_does():
    run_python("""
        import os, threading, numpy as np, einloom
        a = np.ones((200, 200))
        einloom.set_num_threads(2)
        def works():
            return einloom.reduce("ij->", einloom.einsum("ij,jk", a, a)) == 200**3
        def repeat():
            while works():
                einloom.empty_cache()
            os._exit(1)
        threading.Thread(target=repeat, daemon=True).start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                os._exit(0 if works() else 1)
            assert works() and os.waitpid(child, 0)[1] == 0
    """)


def test_running_out_of_memory_and_threads_is_survived():
    output = run_python("""
        import resource, numpy as np, einloom
        a, v, out = np.ones((200, 200)), np.ones(4000), np.full((), 7.0)
        square = np.broadcast_to(np.ones((), ">f8"), (4000, 4000))  # Converted, and so not fused.
        einloom.set_num_threads(2)
        large = [
            lambda: einloom.einsum("i,j", v, v)[-1, -1],
            lambda: einloom.elementwise("i,j", v, v)[-1, -1],
            lambda: einloom.einsum("i,j,ij", v, v, square, optimize=False, out=out),
        ]
        usual = resource.getrlimit(resource.RLIMIT_AS)
        with open("/proc/self/statm") as file:
            mapped = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 6_000_000, usual[1]))  # Below one stack.
        for work in large:
            try:
                work()
            except MemoryError:
                print("refused")
        print(out, einloom.einsum("ij,jk", a, a).min())
        resource.setrlimit(resource.RLIMIT_AS, usual)
        print(*(work() for work in large))
    """)
    assert output.split() == ["refused"] * 3 + ["7.0", "200.0", "1.0", "2.0", "16000000.0"]


def test_ctrl_c_stops_runs_and_searches():
    output = run_python(f"""{ENDLESS}
        import os, signal, threading
        from concurrent.futures import ThreadPoolExecutor
        from opt_einsum.testing import rand_equation

        signal.signal(signal.SIGINT, signal.default_int_handler)
        hard, shapes = rand_equation(200, 4, seed=0)
        with ThreadPoolExecutor(2) as pool:
            for work in (
                lambda: plan(*operands),
                lambda: plan(*operands, executor=pool),
                lambda: einloom.einsum(equation, *operands, memory_limit=100_000),
                lambda: einloom.plan(hard, *shapes, search_seconds=10_000),
            ):
                try:
                    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
                    work()
                except KeyboardInterrupt:
                    print("stopped")
        print(einloom.einsum("i,i", [1, 2], [3, 4]))
    """)
    assert output.split() == ["stopped"] * 4 + ["11"]


def test_exit_while_daemon_threads_work_and_results_live():
    run_python(f"""{ENDLESS}
        import sys, threading, time
        a = np.ones((200, 200))
        kept = einloom.einsum("ij,jk", a, a)
        def repeat():
            while True:
                einloom.einsum("ij,jk", a, a)
        def doze(_):
            while True:
                time.sleep(0.001)
        class DozingNumber:
            __complex__ = doze
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        sys.modules["slow"] = SlowToGo()  # The threads wake while the interpreter is taken apart.
        for work in (
            repeat,
            lambda: plan(*operands),
            lambda: plan(*operands, progress=doze),
            lambda: einloom.einsum("ij,jk", a, a, alpha=DozingNumber()),
        ):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)
    """)


@pytest.mark.skipif(einloom.info()["isa"] != "amx", reason="this processor has no AMX")
def test_the_tile_registers_are_asked_for_only_by_a_plan_that_uses_them():
    printed = run_python("""
        import ctypes
        import numpy as np
        import einloom

        def may_use_tiles():
            arch_prctl, get_permissions, tile_data = 158, 0x1022, 18
            libc, granted = ctypes.CDLL(None), ctypes.c_uint64()
            assert libc.syscall(arch_prctl, get_permissions, ctypes.byref(granted)) == 0
            return granted.value >> tile_data & 1

        a = np.ones((600, 600))
        half = a.astype(np.float16)
        einloom.info()
        einloom.einsum("ik,kj->ij", a, a)
        einloom.einsum("ik,kj->ij", half, half, precision="strict")
        print(may_use_tiles())
        einloom.einsum("ik,kj->ij", half, half, precision="low")
        print(may_use_tiles())
    """)
    assert printed.split() == ["0", "1"]
