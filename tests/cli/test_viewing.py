"""`rotonda threads`, `show`, `blame`, `diff`, `replay`, `draw` and `check`."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import click
import pytest

from rotonda.cli import main
from rotonda.cli._tables import print_table

VIEWS = ["threads", "show t", "blame t topic", "diff t t", "draw --thread t", "export t"]


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, encoding="utf-8", **options)


def test_threads_are_filtered_and_paged(rotonda, paused):
    rotonda("""run flows:essay --thread u --answer ok --config '{"metadata": {"team": "x"}}'""")
    assert re.search(r"t +interrupted +essay .* 240 tok \$0.5000 +\{topic: \"owls\"", rotonda("threads"))

    def ids(options):
        return [thread["thread_id"] for thread in rotonda(f"threads {options} --json")["threads"]]

    assert (ids(""), ids("--status interrupted"), ids("--metadata team=x")) == (["u", "t"], ["t"], ["u"])
    assert ids("--older-than 1h") == []
    assert ids(f"--after {rotonda('threads -n 1 --json')['after']}") == ["t"]


def test_show_has_the_trail_the_state_and_the_question(rotonda, paused):
    output = rotonda("show t")
    assert re.search(r"2 +write .* 120 tok \$0.2500 +approve +set log, score", output)
    assert 'Asks: {topic: "owls"' in output
    assert rotonda("show t --at 1 --key score") == "1\n"


def test_show_indents_a_subgraph(rotonda):
    rotonda("run flows:nested --thread t", 3)
    assert re.search(
        r"1  work .*\n +1    write .*\n +2    write .*\n +3    approve .* asks", rotonda("show t")
    )


def test_blame_names_the_node_and_the_change(rotonda, paused):
    assert re.match(
        r"score was set by write in step 2.*\n.*\n- score: 1\n\+ score: 2", rotonda("blame t score")
    )
    assert [each["step"] for each in rotonda("blame t score -n 5 --json")] == [2, 1]
    assert "Did you mean 'score'" in rotonda("blame t scor", 2)


def test_diff_exits_with_1_only_if_the_states_differ(rotonda, paused):
    assert "+ log[1]: Invoice(net=5)" in rotonda("diff t", 1)
    assert "the same" in rotonda("diff t --from 2")


def test_replay_fails_on_a_changed_router(rotonda, paused):
    assert "1 of 1 thread the same" in rotonda("replay flows:essay")
    assert "It went to 'approve', and now goes to 'write'." in rotonda("replay flows:stricter t", 1)


def test_draw_highlights_a_path_with_or_without_the_code(rotonda, paused):
    assert "write x2" in rotonda("draw flows:essay --thread t")
    assert rotonda("draw --thread t -f mermaid") == rotonda("draw flows:essay --thread t -f mermaid")
    rotonda("draw --thread t -o t.png")
    rotonda("draw flows:essay -o t.svg")
    assert (Path("t.png").read_bytes()[1:4], Path("t.svg").read_bytes()[:4]) == (b"PNG", b"<svg")
    rotonda("run flows:nested --thread n", 3)
    assert "work:write x2" in rotonda("draw --thread n")


def test_check_points_at_the_line(rotonda):
    assert rotonda("check flows:essay") == "No mistakes.\n"
    assert re.match(r"flows.py:\d+: .*'orphan'", rotonda("check flows:orphaned --strict", 1))


def test_check_finds_the_threads_that_a_deploy_would_strand(rotonda, paused):
    rotonda("check flows:essay --threads")
    [finding] = rotonda("check flows:emptied --threads --json", 1)
    assert "'approve'" in finding["message"]


def test_viewing_needs_no_code_and_writes_nothing(rotonda, paused):
    Path("flows.py").unlink()
    before = Path("rotonda.db").read_bytes()
    assert "[Invoice(net=5), Invoice(net=5)]" in python("-m", "rotonda", "show", "t").stdout
    for line in VIEWS:
        rotonda(line)
    assert Path("rotonda.db").read_bytes() == before


@pytest.mark.parametrize(
    "line", [*VIEWS, "resume flows:essay t", "wake flows:essay", "prune --keep 1 -y", "erase t -y"]
)
def test_a_wrong_path_is_an_error_and_never_becomes_a_database(rotonda, line):
    assert "There is no database 'typo.db'" in rotonda(f"{line} --db typo.db", 2)
    assert not Path("typo.db").exists()
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE theirs (x)")
    before = Path("other.db").read_bytes()
    rotonda(f"{line} --db other.db", 2)
    assert Path("other.db").read_bytes() == before


def test_secrets_are_masked_unless_revealed(rotonda):
    outputs = [rotonda("""run flows:essay '{"iban": "ES91"}' --thread t""", 3)]
    views = [
        ("threads", 0),
        ("show t", 0),
        ("blame t iban", 0),
        ("diff t --from -1", 1),
        ("resume flows:essay t", 3),
    ]
    outputs += [str(rotonda(line + flag, code)) for line, code in views for flag in ("", " --json")]
    assert [output for output in outputs if "ES91" in output] == []
    assert all("ES91" in rotonda(f"{line} --reveal", code) for line, code in views)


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


def test_an_encrypted_database_needs_its_key_in_the_environment(rotonda, monkeypatch):
    monkeypatch.setenv("ROTONDA_ENCRYPTION_KEY", "k" * 32)
    rotonda("""run flows:essay '{"topic": "owls"}' --thread t""", 3)
    assert "owls" in rotonda("show t")
    monkeypatch.delenv("ROTONDA_ENCRYPTION_KEY")
    assert "ROTONDA_ENCRYPTION_KEY" in rotonda("show t", 2)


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


def test_help_loads_neither_the_engine_nor_rich():
    names = [name for name, command in main.lazy.items() if "_example" not in command.target]
    program = f"""
import sys
from rotonda.cli import main
for name in {names}:
    main([name, "--help"], standalone_mode=False)
print([name for name in ("rich", "rotonda.engine") if name in sys.modules])
"""
    assert python("-c", program, check=True).stdout.endswith("\n[]\n")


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
