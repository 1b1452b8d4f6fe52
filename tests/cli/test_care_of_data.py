"""Whatever the command, a database is not made, changed or given away by accident."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

VIEWS = ["threads", "show t", "blame t topic", "diff t t", "draw --thread t", "export t"]


def test_viewing_needs_no_code_and_writes_nothing(rotonda, paused):
    Path("flows.py").unlink()
    before = Path("rotonda.db").read_bytes()
    assert "[Invoice(net=5), Invoice(net=5)]" in subprocess.check_output(
        [sys.executable, "-m", "rotonda", "show", "t"], text=True
    )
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


def test_an_encrypted_database_needs_its_key_in_the_environment(rotonda, monkeypatch):
    monkeypatch.setenv("ROTONDA_ENCRYPTION_KEY", "k" * 32)
    rotonda("""run flows:essay '{"topic": "owls"}' --thread t""", 3)
    assert "owls" in rotonda("show t")
    monkeypatch.delenv("ROTONDA_ENCRYPTION_KEY")
    assert "ROTONDA_ENCRYPTION_KEY" in rotonda("show t", 2)


def test_the_key_also_holds_for_a_graph_that_has_a_serializer_of_its_own(rotonda, monkeypatch):
    monkeypatch.setenv("ROTONDA_ENCRYPTION_KEY", "k" * 32)
    rotonda("""run flows:choosy '{"topic": "owls"}' --thread t""", 3)
    assert b"owls" not in b"".join(path.read_bytes() for path in Path().glob("rotonda.db*"))
    assert "owls" in rotonda("show t")
