"""A subgraph's values continue those that the graph around it has stored."""

import pytest
from support.journals import Run, states

from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint._upkeep.image import read_image
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.errors import StorageError
from rotonda.graph import MessagesState, StateGraph
from rotonda.types import Command, interrupt

keys = EncryptedSerializer.from_keys


def text(number):
    return f"<{number}>".ljust(500, ".")


def texts(count):
    return [text(number) for number in range(count)]


def at(thread="t"):
    return {"configurable": {"thread_id": thread}}


def around(node, saver=None):
    return StateGraph(MessagesState).add_node("agent", node).set_entry_point("agent").compile(saver)


def reply(state):
    if state["messages"][-1].content == "ask first":
        interrupt("May I?")
    return {"messages": [("ai", text(len(state["messages"])))]}


def chat(graph, turns, **options):
    for turn in range(turns):
        graph.invoke({"messages": [text(2 * turn)]}, at(), **options)


def contents(values):
    return [message.content for message in values["messages"]]


def copies_of_the_first_message(saver):
    image = read_image(ledger_of(saver), "t")
    return sum(
        blob.count(b"<0>")
        for blob in [*(row.body for row in image.checkpoints), *(p[3] for p in image.pieces)]
    )


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize(
    "agent",
    [around(reply), around(around(reply)), around(reply, True)],
    ids=["subgraph", "nested", "lasting"],
)
def test_a_conversation_is_not_stored_again_at_each_call(agent, durability):
    short, long = InMemorySaver(), InMemorySaver()
    chat(around(agent, short), 5, durability=durability)
    chat(graph := around(agent, long), 15, durability=durability)
    assert copies_of_the_first_message(long) == copies_of_the_first_message(short)
    assert contents(graph.get_state(at()).values) == texts(30)
    for saved in long.list(None):
        held = contents({"messages": [], **saved.checkpoint["channel_values"]})
        assert held == texts(len(held))


def test_a_paused_subgraph_survives_all_upkeep(reopen):
    def graph_on(saver):
        return around(around(around(reply)), saver)

    chat(graph := graph_on(saver := reopen(serde=keys("an old key for tests"))), 4)
    graph.invoke({"messages": ["ask first"]}, at())
    saver.prune(["t"], keep=1)
    reopen(serde=keys("a new key for tests", "an old key for tests")).reencrypt()
    saver = reopen(serde=keys("a new key for tests"))
    saver.copy_thread("t", "copy")
    saver.import_thread(saver.export_thread("t"), thread_id="imported")
    saver.erase("t")
    assert ledger_of(saver).backend.namespaces("t") == []
    for thread in ("copy", "imported"):
        done = graph_on(saver).invoke(Command(resume="yes"), at(thread))
        assert contents(done) == [*texts(8), "ask first", text(9)]
        assert all(saved.checkpoint for saved in saver.list(at(thread)))


def test_pruning_keeps_what_a_subgraph_continues_after_its_parent_has_dropped_it(saver):
    outer = Run(saver)
    outer.commit({"items": texts(5)})
    Run(saver, namespace="inner", lease=outer.lease).commit({"renamed": texts(6)})
    outer.commit({"items": []})
    outer.end()
    assert copies_of_the_first_message(saver) == 1
    saver.prune(["t"], keep=1)
    assert (states(saver), states(saver, namespace="inner")) == ([{"items": []}], [{"renamed": texts(6)}])


def test_the_parent_does_not_fetch_what_its_subgraphs_added(monkeypatch):
    outer = Run(saver := InMemorySaver())
    outer.commit({"items": texts(5)})
    inner = Run(saver, namespace="inner", lease=outer.lease)
    for count in (5, 6, 7):
        inner.commit({"items": texts(count)})
    outer.commit({"items": [*texts(5), "more"]})
    outer.end()
    backend, fetched = ledger_of(saver).backend, []
    pieces = backend.pieces
    monkeypatch.setattr(backend, "pieces", lambda *wanted: fetched.extend(found := pieces(*wanted)) or found)
    assert states(saver)[-1] == {"items": [*texts(5), "more"]}
    assert len(fetched) == 2


def test_a_subgraph_does_not_build_on_a_step_that_never_reached_the_database(monkeypatch):
    def refuse(commit):
        raise StorageError("The disk is full.")

    outer = Run(saver := InMemorySaver())
    outer.commit({"items": texts(5)})
    outer.add({"items": texts(6)})
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(ledger_of(saver).backend, "commit", refuse)
        outer.journal.flush()
    Run(saver, namespace="inner", lease=outer.lease).commit({"items": texts(6)})
    outer.end("failed")
    assert states(saver, namespace="inner") == [{"items": texts(6)}]
