"""An import loses nothing, overwrites nothing, and names what it leaves behind."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path

import msgspec
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer as TheirEncryption
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from support.paused_threads import CONFIG, PROGRAMS, Library, payment_tool, request

from rotonda.checkpoint import open_saver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.errors import StorageError
from rotonda.importer import import_langgraph
from rotonda.types import Command

KEY = b"0123456789abcdef"


def config(thread_id, **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def approval(package, saver):
    return PROGRAMS["one_question"](Library(package, saver))[0]


def pause(database, *thread_ids, value=1):
    graph = approval("langgraph", database.theirs)
    for thread_id in thread_ids:
        graph.invoke({"n": value}, config(thread_id))


def write(database, name, thread_id="t"):
    graph, before, _ = PROGRAMS[name](Library("langgraph", database.theirs))
    before(graph)
    with database.connection as connection:
        for table in ("checkpoints", "writes"):
            connection.execute(f"UPDATE {table} SET thread_id = ? WHERE thread_id = 't'", (thread_id,))


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump()]


def test_the_source_is_unchanged_and_a_dry_run_creates_nothing(sqlite_database, tmp_path):
    pause(sqlite_database, "a", "b")
    source, target = sqlite_database.location, tmp_path / "new.db"
    before = dump(source)

    rehearsal = import_langgraph(source, target, dry_run=True)
    assert import_langgraph(source, source, dry_run=True) == rehearsal
    assert not target.exists()

    assert import_langgraph(source, target) == rehearsal
    assert (rehearsal.threads_imported, rehearsal.threads_waiting, rehearsal.checkpoints) == (2, 2, 6)
    assert import_langgraph(source, target, dry_run=True).threads_present == 2
    assert dump(source) == before


def test_threads_are_found_across_pages(database, monkeypatch):
    monkeypatch.setattr("rotonda.importer._source.PAGE", 2)
    pause(database, "a", "B", "c", "é", "10")
    seen = []
    import_langgraph(database.location, database.ours, progress=lambda r: seen.append(r.threads_imported))
    assert seen == [1, 2, 3, 4, 5]


def test_a_second_import_leaves_a_thread_that_went_on_alone(database):
    pause(database, "a")
    graph = approval("rotonda", database.ours)
    with pytest.raises(StorageError, match="rotonda import"):
        graph.get_state(config("a"))
    import_langgraph(database.location, database.location)
    result = graph.invoke(Command(resume="yes"), config("a"))
    pause(database, "b")

    report = import_langgraph(database.location, database.location)

    assert (report.threads_imported, report.threads_present, report.complete) == (1, 1, True)
    assert graph.get_state(config("a")).values == result


def test_another_thread_of_the_same_id_is_kept_and_named(sqlite_database):
    saver = InMemorySaver()
    graph = approval("rotonda", saver)
    graph.invoke({"n": 99}, config("a"))
    pause(sqlite_database, "a")
    assert (
        "Rotonda has a thread of this id"
        in import_langgraph(sqlite_database.location, saver).threads_left["a"]
    )
    assert graph.get_state(config("a")).values["n"] == 99


def test_a_thread_that_changes_while_it_is_read_is_left_for_the_next_run(sqlite_database):
    write(sqlite_database, "delta_key")
    graph = PROGRAMS["delta_key"](Library("rotonda", None))[0]
    channel = graph.plan.keys.channels["log"]
    extend = channel.reducer

    def extend_while_langgraph_writes(value, writes):
        channel.reducer = extend
        pause(sqlite_database, "t")
        return extend(value, writes)

    channel.reducer = extend_while_langgraph_writes
    report = import_langgraph(sqlite_database.location, sqlite_database.ours, graph=graph)
    assert "wrote to it during the import" in report.threads_left["t"]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_an_import_that_was_killed_is_finished_by_the_next(sqlite_database):
    pause(sqlite_database, "a", "b", "c")
    script = """if True:
        import os, signal, sys
        from rotonda.checkpoint import open_saver
        from rotonda.importer import import_langgraph
        saver = open_saver(sys.argv[1])
        die = lambda report: saver.conn.set_trace_callback(
            lambda sql: "rotonda_tasks" in sql and "INSERT" in sql and os.kill(os.getpid(), signal.SIGKILL))
        import_langgraph(sys.argv[1], saver, progress=die)"""
    assert (
        subprocess.run([sys.executable, "-c", script, sqlite_database.location]).returncode == -signal.SIGKILL
    )

    report = import_langgraph(sqlite_database.location, sqlite_database.ours)

    assert (report.threads_present, report.threads_imported) == (1, 2)
    result = approval("rotonda", sqlite_database.ours).invoke(Command(resume="yes"), config("b"))
    assert result["log"] == ["a", "ok?=yes", "z"]


def test_a_thread_keeps_its_times_and_metadata_but_no_credentials(database):
    graph = approval("langgraph", database.theirs)
    graph.invoke({}, config("a", team="billing", api_key="hunter2", db="postgresql://u:hunter2@db/x"))
    import_langgraph(database.location, database.ours)

    thread = database.ours._ledger.thread("a")
    history = [*approval("rotonda", database.ours).get_state_history(config("a"))]
    assert thread.metadata == {"team": "billing"}
    assert [pause.value for pause in thread.interrupts] == ["ok?"]
    times = [saved.step.created for saved in database.ours._ledger.read("a", "")]
    assert (thread.updated_at, thread.created_at) == (times[0], times[-1])
    assert "hunter2" not in repr(history)


def test_the_savers_ttl_counts_from_the_import(sqlite_database):
    pause(sqlite_database, "a")
    saver, began = InMemorySaver(ttl=3600), time.time()
    import_langgraph(sqlite_database.location, saver)
    assert began <= saver.thread("a").expires_at - 3600 <= time.time()


def test_a_pickled_value_leaves_only_its_thread_behind(sqlite_database):
    sqlite_database.theirs.serde = JsonPlusSerializer(pickle_fallback=True)
    pause(sqlite_database, "pickled", value=Fraction(1, 3))
    pause(sqlite_database, "plain")
    report = import_langgraph(sqlite_database.location, sqlite_database.ours)
    assert (report.threads_imported, [*report.threads_left]) == (1, ["pickled"])
    assert "pickled value" in report.threads_left["pickled"]


def test_a_function_that_a_row_names_is_not_called(sqlite_database, tmp_path):
    pause(sqlite_database, "a")
    folder = tmp_path / "made"
    call = msgspec.msgpack.Ext(0, msgspec.msgpack.encode(["os", "mkdir", str(folder)]))
    with sqlite_database.connection as connection:
        connection.execute(
            "UPDATE writes SET value = ? WHERE channel = 'log'", (msgspec.msgpack.encode(call),)
        )
    import_langgraph(sqlite_database.location, sqlite_database.ours)
    with pytest.raises(StorageError, match=r"os\.mkdir"):
        [*approval("rotonda", sqlite_database.ours).get_state_history(config("a"))]
    assert not folder.exists()


def test_an_encrypted_thread_needs_its_key_and_stays_encrypted(database, tmp_path):
    database.theirs.serde = TheirEncryption.from_pycryptodome_aes(key=KEY)
    pause(database, "a", value=["classified"])
    target = tmp_path / "new.db"

    assert "It is encrypted" in import_langgraph(database.location, target).threads_left["a"]
    assert "does not open" in import_langgraph(database.location, target, key=KEY[::-1]).threads_left["a"]
    with pytest.raises(ValueError, match="in the clear"):
        import_langgraph(database.location, database.ours, key=KEY)
    assert import_langgraph(database.location, target, key=KEY).complete

    assert b"classified" not in target.read_bytes()
    with open_saver(target, serde=EncryptedSerializer.from_pycryptodome_aes(key=KEY)) as saver:
        assert approval("rotonda", saver).invoke(Command(resume=1), config("a"))["n"] == ["classified"]


def test_a_delta_key_needs_the_threads_own_graph(sqlite_database):
    write(sqlite_database, "delta_key")

    def reason(graph, **options):
        return import_langgraph(
            sqlite_database.location, InMemorySaver(), graph=graph, **options
        ).threads_left["t"]

    assert "'log' is a DeltaChannel" in reason(None)
    assert "lacks nodes of this thread" in reason(approval("rotonda", None))
    assert "no such DeltaChannel" in reason(approval("rotonda", None), threads=["t"])
    with pytest.raises(TypeError, match="compiled with Rotonda"):
        reason(approval("langgraph", None))


def test_without_task_paths_only_a_step_with_several_tasks_is_in_the_way(sqlite_database):
    for name in ("nested_subgraphs", "sends", "join_under_way_and_a_deferred_node"):
        write(sqlite_database, name, name)
    sqlite_database.connection.execute("ALTER TABLE writes DROP COLUMN task_path")

    report = import_langgraph(sqlite_database.location, sqlite_database.ours)

    assert [*report.threads_left] == ["sends"]
    graph = PROGRAMS["nested_subgraphs"](Library("rotonda", sqlite_database.ours))[0]
    graph.invoke(Command(resume="b"), config("nested_subgraphs"))
    log = graph.invoke(Command(resume="c"), config("nested_subgraphs"))["log"]
    assert log == ["i", "1=to 1", "2=b", "3=c", "m", "z"]


def test_a_tool_node_with_several_calls_gets_a_note_and_never_a_misplaced_answer(sqlite_database):
    def payments(package, saver):
        lib = Library(package, saver)
        return lib.build({"tools": lib.ToolNode([payment_tool(lib)])}, state=lib.MessagesState)

    payments("langgraph", sqlite_database.theirs).invoke({"messages": [request(20, 30)]}, CONFIG)
    assert "2 tool calls" in import_langgraph(sqlite_database.location, sqlite_database.ours).notes["t"]
    result = payments("rotonda", sqlite_database.ours).invoke(None, CONFIG)
    assert [pause.value for pause in result["__interrupt__"]] == [20, 30]


@pytest.mark.parametrize("shape", ["messages", "whole list"])
def test_a_long_chat_comes_out_in_linear_space_and_is_never_held_whole(shape, sqlite_database, tmp_path):
    lib, words = Library("langgraph", sqlite_database.theirs), random.Random(0)
    turns, size = 60, 2000

    def text():
        return words.randbytes(size // 2).hex()

    if shape == "messages":
        graph = lib.build({"reply": lambda _: {"messages": AIMessage(text())}}, state=lib.MessagesState)
    else:
        graph = lib.build({"reply": lambda state: {"n": [*state.get("n", ()), {"q": text(), "a": text()}]}})
    for _ in range(turns):
        graph.invoke({"messages": HumanMessage(text()), "log": []}, CONFIG)
    import_langgraph(sqlite_database.location, InMemorySaver())  # so that importing modules is not counted

    tracemalloc.start()
    import_langgraph(sqlite_database.location, tmp_path / "new.db")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    said = 2 * turns * size
    assert Path(sqlite_database.location).stat().st_size > 50 * said
    assert (tmp_path / "new.db").stat().st_size < 5 * said
    assert peak < 15 * said


def test_damaged_rows_leave_their_thread_behind_or_give_one_that_can_be_read(sqlite_database):
    """Set FUZZ_ROUNDS for a longer run."""
    names = ["sends", "functional_api", "nested_subgraphs", "tool_node", "join_under_way_and_a_deferred_node"]
    for name in names:
        write(sqlite_database, name, name)
    connection, chance, outcomes = sqlite_database.connection, random.Random(0), set()
    columns = {
        "checkpoints": ["checkpoint"] * 4 + ["metadata", "type", "parent_checkpoint_id", "checkpoint_ns"],
        "writes": ["value"] * 4 + ["channel", "type", "task_path", "task_id"],
    }
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 150))):
        column = chance.choice(columns[table := chance.choice([*columns])])
        cells = connection.execute(f"SELECT rowid, thread_id, {column} FROM {table} WHERE length({column})")
        row, thread_id, intact = chance.choice(cells.fetchall())
        update = f"UPDATE {table} SET {column} = ? WHERE rowid = {row}"
        with connection:
            connection.execute(update, (mutated(intact, chance),))

        saver = InMemorySaver()
        report = import_langgraph(sqlite_database.location, saver, threads=[thread_id])

        outcomes.add(report.complete)
        assert (saver._ledger.thread(thread_id) is not None) == report.complete
        for namespace in saver._ledger.backend.namespaces(thread_id):
            assert [*saver._ledger.read(thread_id, namespace, lenient=True)]
        with connection:
            connection.execute(update, (intact,))
    assert outcomes == {True, False}


def mutated(value, chance):
    data = bytearray(value.encode() if isinstance(value, str) else value)
    at = chance.randrange(len(data))
    data[at : at + chance.choice([0, 1, 1, 1, 9, len(data)])] = chance.randbytes(chance.choice([0, 1, 1, 1]))
    if isinstance(value, str):
        with suppress(UnicodeDecodeError):
            return data.decode()
    return bytes(data)
