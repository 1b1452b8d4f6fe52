"""A thread that stopped in LangGraph looks the same in Rotonda, and goes on there as it would have."""

from collections import Counter
from datetime import datetime

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from support.paused_threads import (
    CONFIG,
    NEED_GRAPH,
    PROGRAMS,
    Library,
    Model,
    by_id,
    calls,
    payment_tool,
    request,
)

from rotonda.importer import import_langgraph

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::rotonda.errors.RotondaWarning")

# LangGraph goes on listing a question that was answered before its task failed, and omits a handler's.
OTHER_QUESTIONS = {
    "failure_after_an_answer": [],
    "failure_in_a_subgraph_after_an_answer": [],
    "pause_in_an_error_handler": ["2"],
}


def shown(state):
    metadata = {key: value for key, value in state.metadata.items() if not key.startswith("counters_")}
    return {
        "id": state.config["configurable"]["checkpoint_id"],
        "created": datetime.fromisoformat(state.created_at),
        "metadata": metadata,
        "values": state.values,
        "tasks": [task.name for task in state.tasks],
    }


def results(state):
    return [(task.id, repr(task.result)) for task in state.tasks if task.result]


def pauses(state):
    return [(pause.id, pause.value) for pause in state.interrupts]


def without_ids(outcome):
    """Questions that are first asked after the import have ids of each library's own."""
    if isinstance(outcome, list | tuple):
        return [*map(without_ids, outcome)]
    if isinstance(outcome, dict) and "__interrupt__" in outcome:
        return {**outcome, "__interrupt__": [pause.value for pause in outcome["__interrupt__"]]}
    return outcome


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_imported_thread_has_its_history_and_resumes_as_in_langgraph(name, database):
    theirs, ours = Library("langgraph", database.theirs), Library("rotonda", database.ours)
    old, before, their_after = PROGRAMS[name](theirs)
    new, _, our_after = PROGRAMS[name](ours)
    before(old)

    report = import_langgraph(database.location, database.ours, graph=new if name in NEED_GRAPH else None)

    status = database.ours._ledger.thread("t").status
    assert status == (
        "done" if "finished_thread" in name else "failed" if name.startswith("fail") else "interrupted"
    )
    assert (report.threads_left, report.notes, report.threads_imported) == ({}, {}, 1)
    history = [state for state in old.get_state_history(CONFIG) if "source" in state.metadata]
    imported = [*new.get_state_history(CONFIG)]
    if name == "answer_with_an_update_and_a_goto":  # LangGraph's history leaves out what a Command added
        del imported[0], history[0]
    else:
        assert shown(new.get_state(CONFIG)) == shown(old.get_state(CONFIG))
    assert [*map(shown, imported)] == [*map(shown, history)]
    if "exit" not in name:
        assert [state.parent_config for state in imported] == [state.parent_config for state in history]
        assert [*map(results, imported)] == [*map(results, history)]
    if name in OTHER_QUESTIONS:
        assert [question for _, question in pauses(new.get_state(CONFIG))] == OTHER_QUESTIONS[name]
    else:
        waiting = [
            pause for task in old.get_state(CONFIG).tasks if task.result is None for pause in task.interrupts
        ]
        assert pauses(new.get_state(CONFIG)) == [(pause.id, pause.value) for pause in waiting]

    theirs.ran.clear()
    theirs.broken = ours.broken = False
    assert without_ids(our_after(new)) == without_ids(their_after(old))
    assert Counter(ours.ran) == Counter(theirs.ran)


def test_a_create_agent_thread_goes_on_in_its_tool_calls(database):
    theirs, ours = Library("langgraph", database.theirs), Library("rotonda", database.ours)
    old = create_agent(
        Model(messages=iter([request(20, 30), "paid"])), [payment_tool(theirs)], checkpointer=database.theirs
    )
    calls({"messages": "pay"}, by_id(theirs, 20))(old)
    assert import_langgraph(database.location, database.ours).notes == {}

    nodes = {"tools": ours.ToolNode([payment_tool(ours)]), "model": lambda _: {"messages": AIMessage("paid")}}
    new = ours.build(nodes, state=ours.MessagesState)

    def said(lib, graph):
        result = calls(by_id(lib, -20, 30), by_id(lib, -30))(graph)[-1]
        return [(message.type, message.content) for message in result["messages"]]

    assert said(ours, new) == said(theirs, old)


def test_a_subgraph_without_a_checkpointer_asks_once_more(sqlite_database):
    def build(lib):
        return lib.build({"sub": lib.inner({"ask": lib.asks("ok?")}, checkpointer=False)})

    build(Library("langgraph", sqlite_database.theirs)).invoke({}, CONFIG)
    import_langgraph(sqlite_database.location, sqlite_database.ours)
    ours = Library("rotonda", sqlite_database.ours)
    assert calls(None, ours.answer(1))(build(ours))[-1] == {"log": ["ok?=1"]}
