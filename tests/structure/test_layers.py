"""Imports run one way. pyproject.toml has the layers."""

import subprocess
import sysconfig
from pathlib import Path


def test_the_import_contracts_hold():
    command = [Path(sysconfig.get_path("scripts"), "lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout
