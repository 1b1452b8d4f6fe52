"""Help and completion, which load as little as they can."""

import os
import subprocess
import sys

from rotonda.cli import main


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, encoding="utf-8", **options)


def test_the_list_of_commands_loads_none_of_them():
    done = python("-X", "importtime", "-m", "rotonda", "--help")
    assert "demo " in done.stdout
    assert [
        name for name in ("expense_approval", "rotonda.graph", "msgspec", "sqlite3") if name in done.stderr
    ] == []


def test_every_listed_command_loads_and_has_the_summary_that_help_shows():
    for command in main.lazy.values():
        assert command.load().get_short_help_str(limit=200) == command.summary


def test_an_unknown_command_is_a_usage_error(rotonda):
    assert "No such command" in rotonda("dmeo", 2)


def test_the_shell_completes_commands_options_and_threads(paused):
    def complete(line):
        words = {"COMP_WORDS": f"rotonda {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        environment = {**os.environ, "_ROTONDA_COMPLETE": "bash_complete", **words}
        return python(
            "-c", "from rotonda.cli import main; main(prog_name='rotonda')", env=environment
        ).stdout.split()

    assert [complete(line) for line in ("bla", "show --fo", "show t")] == [
        ["plain,blame"],
        ["plain,--forks"],
        ["plain,t"],
    ]


def test_a_commands_help_loads_neither_the_engine_nor_rich():
    names = [name for name, command in main.lazy.items() if "_example" not in command.target]
    program = f"""
import sys
from rotonda.cli import main
for name in {names}:
    main([name, "--help"], standalone_mode=False)
print([name for name in ("rich", "rotonda.engine") if name in sys.modules])
"""
    assert python("-c", program, check=True).stdout.endswith("\n[]\n")
