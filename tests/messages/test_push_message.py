import pytest
from langchain_core.messages import AIMessage

from rotonda.graph import START, MessagesState, StateGraph
from rotonda.graph.message import push_message


def run(node):
    graph = StateGraph(MessagesState).add_node("speak", node).add_edge(START, "speak").compile()
    return list(graph.stream({"messages": []}, stream_mode=["messages", "values"]))


@pytest.mark.parametrize("state_key", ["messages", None])
def test_a_pushed_message_is_streamed_once_and_written_unless_told_not_to(state_key):
    def speak(state):
        push_message({"role": "ai", "content": "hello", "id": "1"}, state_key=state_key)

    events, message = run(speak), AIMessage("hello", id="1")
    assert [data[0] for mode, data in events if mode == "messages"] == [message]
    assert [data for mode, data in events if mode == "values"][-1] == {
        "messages": [message] if state_key else []
    }


def test_a_pushed_message_needs_an_id():
    with pytest.raises(ValueError, match="Message ID is required"):
        run(lambda state: push_message(("ai", "hello")))
