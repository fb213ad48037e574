"""Turning the switch on and off, its report, and `python -m einloom`."""

import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import opt_einsum
import pytest

import einloom
from support import run_python

A = np.arange(9.0).reshape(3, 3)


def test_it_reaches_functions_that_were_bound_before(einsum=np.einsum):
    product = partial(np.tensordot, axes=1)
    opt_einsum.contract("ij,jk", A, A)
    with einloom.accelerate("numpy") as switch:
        for result in einsum("ij,jk", A, A), product(A, A), opt_einsum.contract("ij,jk", A, A):
            assert (result == A @ A).all()
    einsum("ij,jk", A, A)
    assert (switch.served, switch.handed_back) == (3, 0)


def test_switching_and_undoing_twice_are_harmless():
    code = np.einsum.__wrapped__.__code__
    first, second = einloom.accelerate(), einloom.accelerate("numpy", "numpy")
    np.einsum("ij,jk", A, A)
    first.undo()
    first.undo()
    np.einsum("ij,jk", A, A)
    second.undo()
    assert (first.served, second.served) == (1, 2)
    assert np.einsum.__wrapped__.__code__ is code


def test_an_unknown_name_lists_the_known_ones_and_switches_nothing():
    code = np.einsum.__wrapped__.__code__
    with pytest.raises(ValueError, match="'jax' is not one of numpy, torch, pyscf"):
        einloom.accelerate("numpy", "jax")
    assert np.einsum.__wrapped__.__code__ is code


@pytest.mark.parametrize("version", ["3.0.0", "1.26.4"])
def test_an_unknown_version_is_left_alone(monkeypatch, version):
    monkeypatch.setattr(np, "__version__", version)
    with einloom.accelerate("numpy") as switch:
        np.einsum("ij,jk", A, A)
    assert switch.served == 0 and f"numpy: version {version} is left alone" in str(switch)


def test_the_report_gives_equations_and_reasons():
    with einloom.accelerate("numpy") as switch:
        for _ in range(7):
            np.einsum("pq,qr->rp", A, A)
        np.einsum("pq,pq", A, A, dtype="i4", casting="unsafe")
    for row in r"7 .*% +numpy.einsum pq,qr->rp\n", r"1 .*% +a cast that can lose values\n":
        assert re.search(row, f"{switch}\n")


def test_threads_may_call_while_it_is_turned_on_and_off():
    def work(n):
        a = np.ones((n, n))
        return all(np.einsum("ij,jk", a, a)[0, 0] == n for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(work, n) for n in range(2, 60, 3)]
        while not results[-1].done():
            with einloom.accelerate("numpy"):
                work(7)
    assert all(result.result() for result in results)


def test_a_library_is_served_once_it_is_imported_and_not_before(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.99'")
    run_python(f"""
        import sys, numpy as np, einloom
        einloom.accelerate("pyscf").undo()
        switch = einloom.accelerate("pyscf", "torch")
        assert "pyscf: not imported" in str(switch) and not {{"pyscf", "torch"}} & set(sys.modules)
        from pyscf.lib import einsum
        einsum("ij,jk->ik", np.eye(2), np.eye(2))
        np.einsum("ij,jk->ik", np.eye(2), np.eye(2))
        assert switch.served == 1
        sys.path.insert(0, {str(tmp_path)!r})
        import torch
        assert "torch: version 2.99 is left alone" in str(switch)
    """)


def python(folder, *arguments):
    run = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    return run.returncode, run.stdout, run.stderr


@pytest.mark.parametrize(
    "ending", ["", "sys.exit(7)", "sys.exit('why')", "int('x')", "raise KeyboardInterrupt", "def"]
)
def test_a_script_runs_as_under_python(tmp_path, ending):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/beside.py").write_text("")
    (tmp_path / "code/job.py").write_text(
        textwrap.dedent(f"""
        import atexit, pickle, sys, beside
        class Own: pass
        atexit.register(lambda: print(pickle.dumps(Own)))
        print(sys.argv, sys.path, __name__, __file__, __package__, __spec__)
        {ending}
    """)
    )
    command = ["code/job.py", "--profile", "-m", "--", "x y", "-h"]
    assert python(tmp_path, "-m", "einloom", *command) == python(tmp_path, *command)


def test_a_module_is_profiled_even_if_it_fails(tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, numpy as np\nprint(sys.argv, np.einsum('i,i', [1, 2], [3, 4]))\nsys.exit(3)"
    )
    status, printed, report = python(tmp_path, "-m", "einloom", "--profile", "-m", "job", "-x")
    assert (status, printed, "") == python(tmp_path, "-m", "job", "-x")
    assert re.search(r" 1 +[\d.]+ +[\d.]+% +numpy.einsum i,i\n", report)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "required: SCRIPT"),
        (["absent.py"], 2, "cannot open absent.py"),
        (["-m", "absent"], 1, "No module named absent"),
        (["--fast", "job.py"], 2, "unrecognized arguments: --fast"),
    ],
)
def test_a_bad_command_line(tmp_path, arguments, status, message):
    outcome = python(tmp_path, "-m", "einloom", *arguments)
    assert outcome[0] == status and message in outcome[2]
