import pytest
from support.journals import Run
from support.orders import at, everything, finish, order_graph, start

from rotonda.checkpoint import open_saver
from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint._upkeep.image import read_image
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.errors import DecryptionError

OLD, NEW = "an old key for tests", "a new key for tests"
keys = EncryptedSerializer.from_keys


def test_after_rotation_the_new_key_alone_reads_everything(reopen):
    start(order_graph(old := reopen(serde=keys(OLD))), idempotency_key="first")
    before = everything(old), old.thread("t")
    report = reopen(serde=keys(NEW, OLD)).reencrypt()
    assert (report.rewritten, report.skipped) == (["t"], {})
    new = reopen(serde=keys(NEW))
    assert (everything(new), new.thread("t")) == before
    with pytest.raises(DecryptionError, match="'t'"):
        everything(old)
    assert finish(order_graph(new))["answer"] == "yes, paid"


def test_rotation_names_the_threads_that_it_could_not_do(reopen):
    start(order_graph(reopen(serde=keys("a key that was lost"))), "lost")
    start(order_graph(saver := reopen(serde=keys(NEW, OLD))), "fine")
    (run := Run(saver, "busy")).commit({})
    report = saver.reencrypt()
    run.end()
    assert (report.rewritten, sorted(report.skipped)) == (["fine"], ["busy", "lost"])


@pytest.mark.parametrize("serde", [None, keys(NEW)], ids=["no key", "wrong key"])
def test_a_wrong_key_changes_nothing(reopen, serde):
    start(order_graph(right := reopen(serde=keys(OLD))))
    before = right.export_thread("t")
    graph = order_graph(wrong := reopen(serde=serde))
    for attempt in (start, finish, lambda graph: graph.update_state(at(), {"round": 9})):
        with pytest.raises(DecryptionError, match="'t'"):
            attempt(graph)
    assert list(wrong.prune(keep=1).skipped) == ["t"]
    assert "encrypted" in next(wrong.threads()).problem
    assert right.export_thread("t") == before


def test_an_export_stays_encrypted_unless_asked():
    start(order_graph(saver := InMemorySaver(serde=keys(OLD))))
    with pytest.raises(DecryptionError):
        InMemorySaver().import_thread(saver.export_thread("t"))
    InMemorySaver().import_thread(plain := saver.export_thread("t", decrypt=True))
    for text in (plain, saver.export_thread("t")):
        target = InMemorySaver(serde=keys(NEW, OLD))
        target.import_thread(text, thread_id="moved")
        assert b"Pay?" not in read_image(ledger_of(target), "moved").row.interrupts
        assert finish(order_graph(target), "moved")["answer"] == "yes, paid"


def test_encrypting_a_plain_file_leaves_only_what_the_docs_list(tmp_path):
    def on_disk(*texts):
        data = b"".join(file.read_bytes() for file in tmp_path.iterdir())
        return {text for text in texts if text.encode() in data}

    hidden, readable = (
        {"work 0.1", "Pay?", "d" * 200},
        {"E-1042", "berlin", "a-retry-key", "orders", "gather"},
    )
    with open_saver(tmp_path / "runs.db") as saver:
        order_graph(saver).invoke({"round": 0}, at("E-1042", office="berlin"), idempotency_key="a-retry-key")
    assert on_disk(*hidden, *readable) == hidden | readable
    with open_saver(tmp_path / "runs.db", serde=keys(NEW)) as saver:
        saver.reencrypt()
        assert on_disk(*hidden, *readable) == readable
