import subprocess
import sys
from pathlib import Path

from surefuse import _native

ROOT = Path(__file__).parents[2]
COMMAND = Path(_native.__file__).parents[2] / "surefuse"


def test_the_manuals_pages_with_python_run_as_they_say():
    words = [sys.executable, "scripts/run_manual.py", "--python", COMMAND]
    result = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
