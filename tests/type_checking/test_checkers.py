import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("user_program.py")
CHECKERS = {
    "mypy": ["mypy", "--strict", "--no-pretty"],  # the project's options, so that its cache serves
    "pyright": ["pyright", "--pythonpath", sys.executable],
}


@pytest.mark.timeout(400)
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_checker_flags_the_wrong_lines_and_no_others(checker):
    report = subprocess.run(
        [sys.executable, "-m", *CHECKERS[checker], PROGRAM],
        cwd=PROGRAM.parents[2],
        capture_output=True,
        text=True,
    ).stdout
    flagged = {int(line) for line in re.findall(r"user_program\.py:(\d+)(?::\d+ -|:) error", report)}
    lines = PROGRAM.read_text().splitlines()
    assert flagged == {number for number, line in enumerate(lines, 1) if line.endswith("# wrong")}, report
