"""`rotonda import`."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner
from langgraph.store.sqlite import SqliteStore
from support.paused_threads import CONFIG, PROGRAMS, Library

from rotonda.checkpoint import open_saver
from rotonda.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["import", *map(str, arguments)], catch_exceptions=False)


def write(database, name):
    graph, before, _ = PROGRAMS[name](Library("langgraph", database.theirs))
    before(graph)


def test_it_shows_progress_and_a_summary(sqlite_database):
    write(sqlite_database, "one_question")
    source = sqlite_database.location
    assert "nothing was written" in run(source, "--db", source, "--dry-run").stdout

    result = run(source, "--db", source)

    assert (result.exit_code, result.stderr) == (0, "Read 1 of 1 threads, and 0 items\n")
    assert "Threads: 1 imported (1 waiting, 3 checkpoints), 0 there already, 0 left behind." in result.stdout


def test_it_exits_with_1_until_the_graph_is_given(sqlite_database, tmp_path, monkeypatch):
    write(sqlite_database, "delta_key")
    arguments = sqlite_database.location, "--db", tmp_path / "new.db", "--json"
    result = run(*arguments)
    assert (result.exit_code, [*json.loads(result.stdout)["threads_left"]]) == (1, ["t"])

    (tmp_path / "delta_flow.py").write_text(
        "from support.paused_threads import *\ngraph = with_deltas(Library('rotonda', None), 5)"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    result = run(*arguments, "--graph", "delta_flow:graph")
    assert (result.exit_code, json.loads(result.stdout)["threads_imported"]) == (0, 1)


def test_the_environment_names_the_target_and_its_key(sqlite_database, tmp_path, monkeypatch):
    graph = PROGRAMS["one_question"](Library("langgraph", sqlite_database.theirs))[0]
    graph.invoke({"n": "classified"}, CONFIG)
    with SqliteStore.from_conn_string(sqlite_database.location) as store:
        store.setup()
        store.put(("notes",), "k", {"text": "classified"})
    monkeypatch.setenv("ROTONDA_DB", str(tmp_path / "new.db"))
    monkeypatch.setenv("ROTONDA_ENCRYPTION_KEY", "k" * 32)

    assert "Items: 1 imported" in run(sqlite_database.location).stdout

    assert b"classified" not in b"".join(file.read_bytes() for file in tmp_path.glob("new.db*"))
    assert "classified" in CliRunner().invoke(main, ["show", "t"]).stdout


def test_schemas_can_be_named(postgres_database, postgres):
    write(postgres_database, "one_question")
    schemas = "--source-schema", postgres_database.schema, "--schema", f"{postgres_database.schema}_new"
    assert run(postgres.url, "--db", postgres.url, *schemas).exit_code == 0
    with open_saver(postgres.url, schema=schemas[-1]) as saver:
        assert saver.get_tuple(CONFIG).metadata["step"] == 1


def test_a_thread_id_cannot_steer_the_terminal(sqlite_database, tmp_path):
    write(sqlite_database, "one_question")
    result = run(sqlite_database.location, "--db", tmp_path / "new.db", "--thread", "\x1b[2J")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (
        1,
        r"Left thread '\x1b[2J': It is not in the source.",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.db"], "does not exist"),
        (["notes.txt"], "is not a SQLite database"),
        (["other.db"], "none of LangGraph's tables"),
        (["other.db", "--graph", "nowhere"], "Cannot load the graph"),
        (["other.db", "--source-schema", "s"], "Only a PostgreSQL source"),
    ],
)
def test_a_source_that_cannot_be_read_exits_with_2(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "notes.txt").write_text("text")
    with closing(sqlite3.connect("other.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    result = run(*arguments, "--db", "new.db")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "new.db").exists()
