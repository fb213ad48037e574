"""The two promises: released programs keep working, and stored plans keep opening."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import einloom
from command import COMMAND, needs_command
from support import ROOT

RELEASES = sorted(path.parent for path in ROOT.glob("tests/released/*/SHA256SUMS"))

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def succeeds(folder, *command):
    environment = {
        **os.environ,
        "PATH": f"{COMMAND.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(Path(einloom.__file__).absolute().parent.parent),
    }
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_nobody_has_edited_the_fixtures(release):
    sums = [line.split() for line in (release / "SHA256SUMS").read_text().splitlines()]
    files = [path for path in release.iterdir() if path.is_file() and path.name != "SHA256SUMS"]
    assert {name: digest for digest, name in sums} == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files
    }


@pytest.mark.parametrize("program", ["program.py", "read_plans.py"])
def test_python(release, program, tmp_path):
    succeeds(tmp_path, sys.executable, release / program)


@needs_command
def test_shell(release, tmp_path):
    succeeds(tmp_path, "sh", release / "program.sh")
