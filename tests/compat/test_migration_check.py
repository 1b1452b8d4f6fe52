"""`rotonda check --migrate`."""

import json
from textwrap import dedent

import pytest
from click.testing import CliRunner

from rotonda.cli import main


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(files, *options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        result = CliRunner().invoke(main, ["check", "--migrate", ".", *options], catch_exceptions=False)
        return result.exit_code, result.output

    return check


def places(output):
    return [line.split(". ")[0] for line in output.splitlines()[:-1]]


def test_each_import_is_listed_with_its_place_and_nothing_runs(check):
    source = """\
        raise SystemExit("ran")
        from langgraph.graph import (
            StateGraph,
            Graph,
        )
        import langgraph.checkpoint.sqlite as db, langgraph_sdk
        from langgraph import types
        def later():
            from langgraph.pregel.main import Pregel
            from langgraph.stream import StreamTransformer
            importlib.import_module("langgraph.pregel.debug")
        from .langgraph import mine
    """
    status, output = check({"app.py": source})
    assert status == 1 and output.endswith("7 found, 3 in the way.\n")
    assert places(output) == [
        "app.py:3: offered: langgraph.graph.StateGraph",
        "app.py:4: not offered: langgraph.graph.Graph",
        "app.py:6: offered: langgraph.checkpoint.sqlite",
        "app.py:7: offered: langgraph.types",
        "app.py:9: alias only: langgraph.pregel.main.Pregel",
        "app.py:10: not offered: langgraph.stream.StreamTransformer",
        "app.py:11: not offered: langgraph.pregel.debug",
    ]


def test_custom_savers_and_pickle(check):
    source = """\
        import pickle
        from elsewhere import BaseCheckpointSaver as Base
        class Mongo(Base[str]):
            async def aput(self): ...
        class Quiet(memory.InMemorySaver):
            def list(self): ...
        class Queue:
            def put(self): ...
        JsonPlusSerializer(pickle_fallback=True), JsonPlusSerializer(pickle_fallback=False)
    """
    status, output = check({"db.py": source})
    assert status == 1
    assert places(output) == [
        "db.py:1: look: pickle",
        "db.py:3: look: Mongo",
        "db.py:5: look: Quiet",
        "db.py:9: pickle: pickle_fallback",
    ]


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ('db.execute("DELETE FROM checkpoints WHERE thread_id = ?")', ["1: sql: checkpoints"]),
        ('q = f"delete from public.checkpoint_blobs where thread_id = {id}"', ["1: sql: checkpoint_blobs"]),
        (
            "q = '''\nSELECT 1\nFROM \"checkpoints\" c\nJOIN writes w ON c.thread_id'''",
            ["3: sql: checkpoints", "4: sql: writes"],
        ),
        (
            'q = "TRUNCATE checkpoints, checkpoint_writes"',
            ["1: sql: checkpoints", "1: sql: checkpoint_writes"],
        ),
        ('for t in ("checkpoints", "users"):\n    run(f"DELETE FROM {t}")', ["1: sql: checkpoints"]),
        ('for t in ["checkpoint_writes"]:\n    run("DELETE FROM " + t)', ["1: sql: checkpoint_writes"]),
        ('class Row:\n    __tablename__ = "checkpoints"', ["2: sql: checkpoints"]),
        ('q = "UPDATE store SET value = ? WHERE prefix = ?"', ["1: sql: store"]),
        ('q = "SELECT city FROM store"', ["1: look: store"]),
        ('q = "SELECT * FROM rotonda_checkpoints", "DELETE FROM checkpoints_log", "checkpoints"', []),
        (
            '"DELETE FROM checkpoints"\nsay("Loaded from checkpoints", "Select one from checkpoints or quit")',
            [],
        ),
    ],
)
def test_sql_on_langgraphs_tables(check, code, found):
    status, output = check({"db.py": code})
    assert places(output) == [f"db.py:{each}" for each in found]
    assert status == any("sql" in each for each in found)


def test_a_script_of_sql_is_read_too(check):
    script = "-- DELETE FROM checkpoints;\nSELECT 1;\n\nDROP TABLE IF EXISTS checkpoint_blobs;"
    assert places(check({"reset.sql": script})[1]) == ["reset.sql:4: sql: checkpoint_blobs"]


def test_notebooks_are_read_and_environments_are_not(check):
    cells = [["%%bash\n", "pip install x"], ["%pip install x\n", "!ls\n", "from langgraph.graph import END"]]
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": source} for source in cells]})
    missing = "import langgraph.nothing"
    status, output = check(
        {"a.ipynb": notebook, "env/pyvenv.cfg": "", "env/x.py": missing, ".git/x.py": missing}
    )
    assert (status, places(output)) == (0, ["a.ipynb[cell 2]:3: offered: langgraph.graph.END"])


def test_a_file_that_cannot_be_read_is_reported_and_the_rest_are_checked(check):
    status, output = check({"a.py": "\ndef (", "b.ipynb": "[]", "c.py": "import langgraph"}, "--json")
    found = [(each["file"], each["line"], each["verdict"], each["blocks"]) for each in json.loads(output)]
    assert status == 1
    assert found == [
        ("a.py", 2, "unreadable", True),
        ("b.ipynb", 1, "unreadable", True),
        ("c.py", 1, "offered", False),
    ]


def test_a_file_name_cannot_steer_the_terminal(check):
    assert check({"\x1b[2J.py": "import langgraph"})[1].startswith("\\x1b[2J.py:1")


def test_another_distributions_saver_is_not_in_the_way(check):
    source = """
        from langgraph.checkpoint.mongodb import MongoDBSaver
        from langgraph.store import mongodb
    """
    status, output = check({"db.py": source})
    assert (status, [place.split(": ")[1] for place in places(output)]) == (0, ["look", "look"])
