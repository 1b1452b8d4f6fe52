"""A thread that any release left halfway through a step goes on without repeating what was done."""

import pytest
from support.graphs import Caller
from support.midway import CONFIG, Program
from support.samples import MIDWAY

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.types import Command

ANSWERS = {"first": "one", "second": "two"}
FINISHED_TASKS = {"tasks": ["a", "a", "inner"], "error_handler": ["handling"]}


def finish(program, call, before):
    graph = program.graph
    [pause] = graph.get_state(CONFIG).interrupts
    program.ran.clear()
    if "edit" in before:
        graph.update_state(CONFIG, {"log": ["remark"]})
    if "continue" in before:
        [pause] = call.invoke(graph, None, CONFIG)["__interrupt__"]
    answered, result = [], {"__interrupt__": [pause]}
    while "__interrupt__" in result:
        [pause] = result["__interrupt__"]
        answered.append(pause.value)
        result = call.invoke(graph, Command(resume={pause.id: ANSWERS[pause.value]}), CONFIG)
    return answered, result | {"messages": [message.content for message in result.get("messages", ())]}


@pytest.mark.parametrize("export", sorted(MIDWAY.glob("*/*")), ids=lambda at: f"{at.parent.name}-{at.stem}")
@pytest.mark.parametrize("before", ["", "edit", "continue", "edit and continue"])
@pytest.mark.parametrize("call", [Caller(False), Caller(True)], ids=["sync", "async"])
def test_a_stored_thread_ends_as_a_new_one_does(export, before, call):
    new, stored = Program(export.stem, InMemorySaver()), Program(export.stem, saver := InMemorySaver())
    new.start()
    saver.import_thread(export.read_text())
    answered, result = finish(stored, call, before)
    assert finish(new, call, before) == (["second"], result)
    assert new.ran == ["one two"]
    # Format 1 lacks a @task's arguments and an answered question, so nothing says that an edit left them alone.
    is_unknown = "edit" in before and export.parent.name == "format-1"
    assert answered[-2:] == ["first", "second"] if is_unknown else answered == ["second"]
    assert stored.ran == [*(FINISHED_TASKS.get(export.stem, ()) if is_unknown else ()), "one two"]
    assert len(set(stored.keys)) == 1
