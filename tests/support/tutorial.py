"""Follows docs/tutorial.md as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def follow_tutorial(folder):
    """Saves its file and types its commands. Returns each with the output on the page and the real one."""
    text = PAGE.read_text("utf-8")
    name, program = re.search(r"Save this as `(.+?)`.*?^```python\n(.*?)^```$", text, re.M | re.S).groups()
    (folder / name).write_text(program, encoding="utf-8")
    sessions = "".join(re.findall(r"^```console\n(.*?)^```$", text, re.M | re.S))
    typed = [entry.split("\n", 1) for entry in re.split(r"^\$ ", sessions, flags=re.M)[1:]]
    return [(command, shown, _output_of(command, folder)) for command, shown in typed]


def _output_of(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env={**os.environ, "PATH": path, "PYTHONUTF8": "1", "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ).stdout
