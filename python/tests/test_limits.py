"""What must hold when a stack, memory, cores or patience run short."""

import os

import numpy as np
import pytest

import einloom
from support import WATCHING_MEMORY, run_python

needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one core")


def test_128_kib_of_stack_is_enough():
    run_python("""
        import mmap, threading, numpy as np, einloom
        threading.stack_size(128 << 10)
        a = np.arange(250_000.0).reshape(500, 500) % 7
        half, swapped = a.astype("f2"), a.astype(">c16")
        ring = ",".join(chr(0x100 + i) + chr(0x100 + (i + 1) % 30) for i in range(30))
        go, results = threading.Event(), []
        def work():
            go.wait()
            for threads in (1, 2):
                einloom.set_num_threads(threads)
                results.append([
                    (einloom.einsum("ij->ji", a, order="C") == a.T).all(),
                    (einloom.elementwise("ji,ij->ij", half, a) == a.T + a).all(),
                    einloom.reduce("ij->", half, unary="abs", out=np.zeros(())) == a.sum(),
                    (einloom.einsum("ij,kj", half, swapped, memory_limit=0) == expected).all(),
                    einloom.einsum(ring, *[np.eye(9)] * 30) == 9,
                ])
        expected = a @ a.T
        thread = threading.Thread(target=work)
        thread.start()
        # These are mapped just below the stack, where a frame that jumps the guard would land.
        bystanders = [np.frombuffer(mmap.mmap(-1, 1 << 16)) for _ in range(400)]
        go.set()
        thread.join()
        assert np.shape(results) == (2, 5) and np.all(results), results
        assert not any(each.any() for each in bystanders)
    """)


def test_an_exhausted_address_space_is_a_memory_error():
    run_python(f"""{WATCHING_MEMORY}
        a, out = np.ones((600, 600)), np.ones((600, 600))
        half, swapped = a.astype("f2"), a.astype(">f8")
        works = [
            lambda: einloom.einsum("ij->ji", a[:50, :50], order="C"),
            lambda: einloom.einsum("ij->ji", a, out=out),
            lambda: einloom.einsum("ij,jk,kl", a, swapped, half, out=out),
            lambda: einloom.elementwise("ji,ij->ij", half, a, out=out),
            lambda: einloom.reduce("ij->", half),
            lambda: einloom.plan("ab,bc,cd,de,ea", *[a] * 5, memory_limit=10**5),
        ]
        for spare in (0, 2**14, 2**18, 2**22):
            for work in works:
                if (child := os.fork()) == 0:
                    cap_address_space(spare)
                    try:
                        work()
                    except MemoryError:
                        pass
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0, (spare, works.index(work))
    """)


def test_the_idle_pool_makes_way():
    run_python(f"""{WATCHING_MEMORY}
        def outer(rows):
            return einloom.einsum("i,j->ij", np.ones(rows), np.ones(1000)).nbytes
        outer(100)
        before = status("VmRSS")
        largest = max(outer(rows) for rows in range(1000, 25_000, 1000) for _ in range(2))
        assert status("VmRSS") - before < 1.25 * largest + 32 * MiB
        deadline = time.monotonic() + 60
        while status("VmRSS") - before > 32 * MiB:
            assert time.monotonic() < deadline
            time.sleep(0.05)

        cap_address_space(600 * MiB)
        for rows in (10_000, 14_000, 18_000, 24_000, 24_000, 24_000):
            outer(rows)
        np.ones(450 * MiB // 8)
    """)


def test_ctrl_c_stops_one_huge_step():
    """Each would take hours."""
    output = run_python("""
        import signal, numpy as np, einloom
        from numpy.lib.stride_tricks import as_strided
        ones = np.ones(300_000)
        cube = as_strided(ones, (10**5,) * 3, (8,) * 3)
        a = cube[..., :64]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for work in (
            lambda: einloom.einsum("kli,klj->ij", a, a),
            lambda: einloom.einsum("kli,klj,jm->im", a, a, a[0, :64], optimize=False),
            lambda: einloom.einsum("kli,klj->ij", a, a, dtype="f4", casting="unsafe"),
            lambda: einloom.reduce("ijk->", cube, op="max"),
        ):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                work()
            except KeyboardInterrupt:
                print("stopped")
        print(einloom.einsum("i,i", [1, 2], [3, 4]))
    """)
    assert output.split() == ["stopped"] * 4 + ["11"]


def test_too_many_operands_are_refused_before_each_is_described():
    peak = run_python(f"""{WATCHING_MEMORY}
        count, v = 200_000, np.ones(2)
        equation, sublists = ",".join("a" * count), [v, [0]] * count
        def refuse():
            for function in (einloom.einsum, einloom.plan, einloom.einsum_path):
                for arguments in ([equation, *[v] * count], sublists):
                    try:
                        function(*arguments)
                    except ValueError as error:
                        assert "200000 operands are more than the limit" in str(error)
                    else:
                        raise AssertionError
        print(peak_of(refuse) / MiB)
    """)
    assert float(peak) < 30


def network(terms):
    equation = ",".join("".join(chr(0x10000 + label) for label in term) for term in terms)
    return equation + "->", *[(2,) * len(term) for term in terms]


def random_regular(tensors):
    edges = np.random.default_rng(0).permutation(3 * tensors) // 2
    return network(edges.reshape(tensors, 3).tolist())


def test_an_impossible_limit_is_refused_with_no_search():
    def listener(fraction):
        assert fraction == 0, "the search has begun"

    for tensors, limit in [(100, 0), (100, 100), (1000, 10**6)]:
        with pytest.raises(ValueError, match="cannot be met"):
            options = {"memory_limit": limit, "search_seconds": 10**4, "progress": listener}
            einloom.plan(*random_regular(tensors), **options)


def test_large_networks_can_be_planned():
    count = 40_000
    tree = network([(i, 2 * i + 1, 2 * i + 2) for i in range(count)])
    for options in ({}, {"search_seconds": 0.2}, {"memory_limit": 10**6}):
        assert einloom.plan(*tree, **options).flops < 100 * count
    assert einloom.plan(*random_regular(10_000)).flops > 1e300


PINNING = """
        import os, threading, numpy as np, einloom
        every, ended = os.sched_getaffinity(0), set()
        def work():
            einloom.einsum("ij,jk", np.ones((400, 400)), np.ones((400, 400)))
        def pinned_work():
            os.sched_setaffinity(0, {min(every)})
            work()
        def masks():
            # A joined thread may still be leaving, which can cut a listing short.
            while any(os.path.exists(f"/proc/self/task/{task}") for task in ended):
                os.sched_yield()
            tasks = map(int, os.listdir("/proc/self/task"))
            return [os.sched_getaffinity(task) for task in tasks]
"""
ALONE = {"OPENBLAS_NUM_THREADS": "1", "EINLOOM_NUM_THREADS": "", "OMP_NUM_THREADS": ""}


@needs_two_cores
@pytest.mark.parametrize("setting", ["", "2"])
@pytest.mark.parametrize(
    "first_call",
    [
        "(thread := threading.Thread(target=pinned_work)).start(); thread.join(); "
        "ended.add(thread.native_id)",
        "pinned_work(); os.sched_setaffinity(0, every); work()",
    ],
    ids=["another thread", "the main thread, for a while"],
)
def test_a_pinned_first_caller_pins_nobody_else(first_call, setting):
    run_python(
        f"""{PINNING}
        {first_call}
        assert einloom.get_num_threads() > 1
        assert len(masks()) > 1 and all(mask == every for mask in masks()), masks()
        """,
        **{**ALONE, "EINLOOM_NUM_THREADS": setting},
    )


@needs_two_cores
def test_a_main_thread_that_openmp_has_pinned_pins_nobody_else():
    run_python(
        f"""
        import torch
        {PINNING}
        assert len(every) == 1, "OpenMP was to pin this thread"
        work()
        assert einloom.get_num_threads() > 1 and max(map(len, masks())) > 1
        """,
        **ALONE,
        OMP_PROC_BIND="true",
    )


@needs_two_cores
def test_a_process_that_is_pinned_stays_so():
    run_python(
        f"""{PINNING}
        pinned_work()
        assert einloom.get_num_threads() == 1
        einloom.set_num_threads(2)
        work()
        assert len(masks()) > 1 and max(map(len, masks())) == 1
        """,
        **ALONE,
    )
