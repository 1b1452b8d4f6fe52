"""The methods that programs call on a saver."""

import asyncio
import subprocess
import sys

import pytest
from support.journals import Run, history, save, states, task

from rotonda._records import TaskRecord
from rotonda.checkpoint import open_saver
from rotonda.checkpoint._ledger import keeper_of, ledger_of
from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import DecryptionError, StorageError
from rotonda.types import Interrupt, Send


def config(thread_id="t", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def paused_thread(saver, secret="ok?"):
    run = Run(saver)
    run.add({}, source="input", next=[Send("__start__", [("big", secret * 99)])])
    step = run.add({"small": secret, "big": secret * 99}, next=[Send("a", secret)], metadata={"user": secret})
    run.journal.note(
        step.id,
        [TaskRecord("a", "a", pauses=[Interrupt(secret)], error=ValueError(secret)), task("b", small=secret)],
    )
    Run(saver, namespace="sub:1", lease=run.lease).commit({"inner": secret})
    run.end("interrupted", Interrupt(secret))
    return step


def test_get_tuple_has_langgraphs_shape(saver):
    step = paused_thread(saver)
    found = saver.get_tuple(config())
    assert found.config == config(checkpoint_ns="", checkpoint_id=step.id)
    assert found.checkpoint["channel_values"] == step.values
    assert found.metadata == {"source": "loop", "step": 1, "parents": {}, "user": "ok?"}
    assert found.pending_writes == [
        (step.task_id("a"), "__interrupt__", [Interrupt("ok?")]),
        (step.task_id("a"), "__error__", "ValueError('ok?')"),
        (step.task_id("b"), "small", "ok?"),
    ]
    assert saver.get(found.parent_config)["channel_values"] == {"__start__": {"big": "ok?" * 99}}
    assert saver.get(config("unknown")) is None


def test_list_spans_namespaces_and_threads_unless_it_is_told_one(saver):
    step = paused_thread(saver)
    save(saver, {}, thread_id="1")

    def places(*args, **options):
        found = (each.config["configurable"] for each in saver.list(*args, **options))
        return [where["thread_id"] + where["checkpoint_ns"] for where in found]

    assert places(config()) == ["tsub:1", "t", "t"]
    assert places(config(checkpoint_ns="")) == ["t", "t"]
    assert (
        places(config(), before=config(checkpoint_id=step.id))
        == places(None, filter={"user": "ok?"})
        == ["t"]
    )
    assert places(config(1)) == ["1"]
    assert (len(places(None)), len(places(None, limit=2))) == (4, 2)


def test_a_copy_has_the_same_history_and_then_its_own(reopen):
    saver = reopen(serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 32))
    paused_thread(saver)
    saver.copy_thread("t", "copy")
    for namespace in ("", "sub:1"):
        assert [repr(saved[1:]) for saved in history(saver, "copy", namespace)] == [
            repr(saved[1:]) for saved in history(saver, "t", namespace)
        ]
    saver.delete_thread("t")
    assert ledger_of(saver).thread("copy").interrupts == (Interrupt("ok?"),)
    save(saver, {"n": 1}, thread_id="copy")
    assert (len(states(saver, "copy")), states(saver)) == (3, [])


def test_a_copy_needs_a_source_and_overwrites_nothing(saver):
    save(saver, {})
    with pytest.raises(ValueError, match="no thread 'none'"):
        saver.copy_thread("none", "new")
    with pytest.raises(ValueError, match="exists already"):
        saver.copy_thread("t", "t")


def test_every_saver_serves_async_callers(saver):
    save(saver, *({"n": n} for n in range(20)))

    async def main():
        await saver.setup()
        await saver.acopy_thread("t", "copy")
        await saver.adelete_thread("t")
        numbers = [each.metadata["step"] async for each in saver.alist(config("copy"))]
        return numbers, await saver.aget(config())

    assert asyncio.run(main()) == (list(range(19, -1, -1)), None)


def test_encryption_covers_every_blob_and_needs_its_key(tmp_path):
    path = tmp_path / "runs.db"
    with SqliteSaver(path, serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 32)) as saver:
        paused_thread(saver, "salary")
        assert states(saver)[1]["small"] == "salary"
    assert b"salary" not in path.read_bytes()
    for serde in (None, EncryptedSerializer.from_pycryptodome_aes(key=b"x" * 32)):
        with pytest.raises(DecryptionError, match="Thread 't'"):
            states(SqliteSaver(path, serde=serde))


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "redis"])
def test_a_read_only_saver_reads_and_refuses_to_write(reopen):
    save(reopen(), {"n": 1})
    viewer = reopen(read_only=True)
    for write in (lambda: Run(viewer), lambda: viewer.delete_thread("t")):
        with pytest.raises(StorageError, match="read-only"):
            write()
    assert states(viewer) == [{"n": 1}]


class FromScratch(BaseCheckpointSaver[int]):
    async def aput_writes(self, *args): ...


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (FromScratch(), "lacks put, get_tuple"),
        (InMemorySaver, r"Write InMemorySaver\(...\)"),
        (SqliteSaver.from_conn_string(":memory:"), "not entered"),
        ("runs.db", "not a str"),
    ],
)
def test_what_is_no_usable_saver_is_refused_with_the_remedy(given, remedy):
    with pytest.raises(TypeError, match=remedy):
        keeper_of(given, {})


@pytest.mark.parametrize("option", [{"lease_seconds": 0}, {"lease_wait": -1}, {"lease_second": 5}])
def test_a_bad_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        InMemorySaver(**option)


def test_open_saver_takes_a_sqlite_url_and_refuses_what_it_does_not_know(tmp_path):
    save(open_saver(f"sqlite:///{tmp_path}/runs.db"), {"n": 1})
    assert states(open_saver(tmp_path / "runs.db")) == [{"n": 1}]
    with pytest.raises(ValueError, match="no saver for mysql://"):
        open_saver("mysql://user:secret@localhost/db")
    with pytest.raises(ValueError, match="empty"):
        open_saver("")


def test_importing_the_package_loads_no_driver():
    program = "import sys, rotonda.checkpoint; print({'msgspec', 'sqlite3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
