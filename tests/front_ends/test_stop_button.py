import pytest
from support.front_ends import data_of, is_end, is_token, listening, say, up_to

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.engine.editing import VALUES_ONLY
from rotonda.graph import MessagesState, StateGraph
from rotonda.server import create_app


def stopped(server, thread, graph, action="interrupt", **params):
    with listening(server, thread) as events:
        run_id = say(server, thread, f"wait {thread}", graph, **params)["result"]["run_id"]
        up_to(events, is_token)
        server.post(f"/threads/{thread}/runs/{run_id}/cancel?action={action}")
        return up_to(events, is_end)


def conversation(server, thread):
    messages = server.state(thread)["values"].get("messages", [])
    return [(each["content"], each["response_metadata"].get("cut_off")) for each in messages]


@pytest.mark.parametrize("graph", ["keeping", "desk"])
def test_the_text_is_kept_and_the_chat_goes_on(server, thread, graph):
    events = stopped(server, thread, graph)
    assert conversation(server, thread)[1:] == [("About ", True)]
    assert data_of(events, "values")[-1] == server.state(thread)["values"]
    assert server.http.get(f"/threads/{thread}").json()["status"] == "idle"
    server.run(
        thread,
        graph,
        "/wait",
        input={"messages": [("human", "more")]},
        stream_mode="messages",
        stream_subgraphs=True,
    )
    assert conversation(server, thread)[1:] == [("About ", True), ("more", None), ("About more", None)]


def test_a_new_message_that_interrupts_comes_after_the_text(server, thread):
    with listening(server, thread) as events:
        say(server, thread, f"wait {thread}", "keeping")
        up_to(events, is_token)
        say(server, thread, "more", "keeping", multitaskStrategy="interrupt")
        up_to(events, is_end), up_to(events, is_end)
    assert conversation(server, thread)[1:] == [("About ", True), ("more", None), ("About more", None)]


def test_only_the_graph_can_choose_it(server, thread):
    stopped(server, thread, "agent", config={"configurable": {"keep_cut_off_text": True}})
    assert len(conversation(server, thread)) == 1


def test_a_rollback_keeps_nothing(server, thread):
    stopped(server, thread, "keeping", "rollback")
    assert conversation(server, thread) == []


def test_no_router_is_asked_and_the_step_can_go_on():
    asked = []
    builder = StateGraph(MessagesState).add_node("first", lambda state: None).set_entry_point("first")
    builder.add_node("reply", lambda state: {"messages": ("ai", "whole")})
    builder.add_conditional_edges("first", lambda state: asked.append(1) or "reply")
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "a"}}
    graph.invoke({"messages": "hi"}, config, interrupt_before=["reply"])
    graph.update_state(config, {"messages": ("ai", "half")}, VALUES_ONLY)
    assert [each.text for each in graph.invoke(None, config)["messages"]] == ["hi", "half", "whole"]
    assert asked == [1]


def test_a_key_that_the_state_lacks_stops_the_start():
    graph = StateGraph(MessagesState).add_node("a", lambda state: None).set_entry_point("a").compile()
    with pytest.raises(ValueError, match="no key 'chat'"):
        create_app({"graph": graph.with_config(keep_cut_off_text="chat")}, db=":memory:")
