"""The examples, the Python in the manual, and the benchmark harness all run."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import einloom
from support import ROOT

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(page.read_text())], ids=lambda p: p.name
)
def test_the_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    for block in PYTHON_BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_above + block[1], str(page), "exec"), names)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pyscf_ccsd.py", r"water: -0\.2133432"),
        ("quantum_circuit.py", r"gates: (?!1 )\d+ slices"),
        ("spin_orbital_ccd.py", r"water: -0\.2126"),
        ("symmray_hook.py", r"Fermionic\w+: \d+ blocks agree"),
        ("tenpy_dmrg.py", r"with einloom: energy -15\.67"),
    ],
)
def test_examples(name, expected, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


def test_everything_public_is_documented():
    assert all(getattr(einloom, name).__doc__ for name in einloom.__all__)


def test_a_whole_job_is_raced_with_a_total(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(einloom.__file__).parent.parent.absolute()))
    options = ["--filter", "stresses", "--rounds", "1", "--build", tmp_path, "--output", tmp_path]
    subprocess.run([sys.executable, "-m", "bench", "jobs", *options], cwd=ROOT, check=True)
    report = json.loads((tmp_path / "jobs.json").read_text())
    seconds = report["rows"][0]["seconds"]
    total = report["summary"]["fastest peer"]["total"]
    assert total == pytest.approx(seconds["stock"] / seconds["einloom"])


def test_the_benchmark_harness_writes_its_reports(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(einloom.__file__).parent.parent.absolute()))
    options = ["--filter", "tiny_gram", "--alone", "--rounds", "1", "--build", tmp_path]
    command = [sys.executable, "-m", "bench", "cliffs", *options, "--output", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    (row,) = json.loads((tmp_path / "cliffs.json").read_text())["rows"]
    assert row["name"] == "tiny_gram_threads" and list(row["seconds"]) == ["einloom"]
    assert (tmp_path / "cliffs.png").read_bytes().startswith(b"\x89PNG")
