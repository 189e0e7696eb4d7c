import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def command(tmp_path):
    """Runs the fusde program in the test's folder."""
    program = os.environ.get("FUSDE_PROGRAM", Path(__file__).parents[2] / "build/fusde")

    def run(arguments):
        return subprocess.run(
            [program, *arguments.split()], cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    return run
