"""What reaches a terminal: colour, tables that fit, and stored text as text."""

import os
import re
import subprocess
import sys

import click
import pytest

from rotonda.cli._tables import print_table


def test_stored_text_is_neither_control_codes_nor_markup(rotonda):
    hostile = """'{"topic": "\\u001b]0;x\\u0007\\u009b\\u202e [bold]kept[/bold] \\ud800"}'"""
    name = "t\x1b[2J"
    outputs = [
        rotonda(f"run flows:essay {hostile} --thread {name}", 3),
        rotonda(f"run flows:fragile {hostile}", 1),
    ]
    outputs += [rotonda(line) for line in ("threads", f"show {name}", f"blame {name} topic")]
    outputs.append(rotonda(f"diff {name} --from -1", 1))
    for output in outputs:
        assert output.replace("\n", "").isprintable()
        assert "[bold]kept[/bold]" in output


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_color_unless_told_otherwise(paused, no_color):
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run(
        [sys.executable, "-m", "rotonda", "show", "t", "-n", "1"], stdout=theirs, env=environment, check=True
    )
    output = os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert bool(re.search(rb"\x1b\[3\dm", output)) is not bool(no_color)


@pytest.mark.parametrize("columns", [50, 80, 120])
def test_a_narrow_terminal_loses_nothing(monkeypatch, capsys, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    row = ["i" * 36, "interrupted", "g" * 20, "240 tok", "word " * 30]
    print_table(["thread", "status", "graph", "cost", "asks"], [row])
    output = click.unstyle(capsys.readouterr().out)
    assert max(map(len, output.splitlines())) <= columns
    assert all(cell in output for cell in row[:4])
    assert output.count("word") == 30
