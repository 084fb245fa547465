"""Runs tests/inductor in a process of its own, because the back end's changes cannot be undone."""

import subprocess
import sys
from pathlib import Path


def test_the_back_end(pytestconfig):
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("inductor")]
    command += ["--wide"] * pytestconfig.getoption("--wide")
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stdout + done.stderr
