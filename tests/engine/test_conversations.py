"""A long conversation, which a saver keeps warm between runs, reads the same as one from the database."""

from datetime import date

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from support.graphs import THREAD, chain

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import MessagesState


def reply(state):
    call = {"name": "look", "args": {"for": [1, True]}, "id": str(len(state["messages"]))}
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    return {
        "messages": [
            AIMessage([{"type": "text", "text": "x" * 5000}], tool_calls=[call], usage_metadata=usage)
        ]
    }


@pytest.mark.parametrize("extra", [{}, {"sent": date(2026, 1, 2)}], ids=["plain", "with an object"])
def test_what_a_caller_does_to_a_result_does_not_reach_the_next_run(tmp_path, extra):
    with SqliteSaver(tmp_path / "runs.db") as saver:
        graph = chain(MessagesState, reply=reply).compile(saver)
        for _ in range(4):
            question = HumanMessage("y" * 5000, additional_kwargs=dict(extra))
            messages = graph.invoke({"messages": [question]}, THREAD)["messages"]
            stored = graph.get_state(THREAD).values["messages"]
            assert repr(messages) == repr(stored)
            assert [m.model_fields_set for m in messages] == [m.model_fields_set for m in stored]
            messages[0].response_metadata["seen"] = True
            messages[1].tool_calls[0]["args"]["for"].clear()
        assert (stored[0].response_metadata, stored[1].tool_calls[0]["args"]) == ({}, {"for": [1, True]})


def test_a_turn_taken_through_another_saver_is_not_missed(tmp_path):
    with SqliteSaver(tmp_path / "runs.db") as one, SqliteSaver(tmp_path / "runs.db") as other:
        for turn, saver in enumerate([one, one, other, one, other], 1):
            graph = chain(MessagesState, reply=reply).compile(saver)
            assert len(graph.invoke({"messages": ["y" * 5000]}, THREAD)["messages"]) == 2 * turn
