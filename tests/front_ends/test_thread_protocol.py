"""Commands and events, as they are on the wire."""

import json
import re

import pytest
from support.front_ends import command, data_of, is_end, is_token, listening, say, up_to, whole_run


def test_an_approval_from_the_first_message_to_the_reply(server, thread):
    with listening(server, thread) as events:  # before the thread exists
        say(server, thread, "call refund")
        first = up_to(events, is_end)
        [asked] = data_of(first, "input.requested")
        answer = command(server, thread, "input.respond", interrupt_id=asked["interrupt_id"], response="yes")
        second = up_to(events, is_end)
    assert [each["event"] for each in data_of(first + second, "lifecycle")] == [
        "running",
        "interrupted",
        "running",
        "completed",
    ]
    assert asked["payload"] == "Refund order 7?"
    deltas = [each["delta"] for each in data_of(first, "messages") if "delta" in each]
    assert "".join(each["args"] for each in deltas) == '{"description": "order 7"}'
    call = {"type": "tool_call", "id": "call-1", "name": "refund", "args": {"description": "order 7"}}
    assert data_of(first, "messages")[-2]["content"] == call
    assert data_of(first, "custom")[0]["payload"]["name"] == "receipt"
    assert data_of(second, "input.answered") == [{"interrupt_ids": [asked["interrupt_id"]]}]
    assert data_of(second, "tools")[-1]["output"]["content"] == "refunded"
    assert data_of(second, "values")[-1] == server.state(thread)["values"]
    assert data_of(second, "checkpoints")[-1]["id"] == server.state(thread)["checkpoint_id"]
    numbers = [event["seq"] for event in first + second]
    assert numbers == sorted(set(numbers))
    assert first[-1]["seq"] <= answer.json()["meta"]["applied_through_seq"] < second[0]["seq"]


def test_a_reader_that_comes_back_misses_nothing_and_gets_nothing_twice(server, thread):
    with listening(server, thread) as steady:
        say(server, thread, f"wait {thread}")
        with listening(server, thread) as events:
            before = up_to(events, is_token)
        (server.gates / thread).touch()
        say(server, thread, "again")
        everything = up_to(steady, is_end) + up_to(steady, is_end)
    with listening(server, thread, since=before[-1]["seq"]) as events:
        assert before + up_to(events, is_end) + up_to(events, is_end) == everything


def test_subgraphs_have_a_namespace_and_a_cause(server, thread):
    say(server, thread, "call task", "desk")
    events = whole_run(server, thread)
    lives = [
        (len(each["namespace"]), each["data"]["event"]) for each in events if each["method"] == "lifecycle"
    ]
    assert lives == [
        (0, "running"),
        (1, "started"),
        (2, "started"),
        (2, "completed"),
        (1, "completed"),
        (0, "completed"),
    ]
    assert data_of(events, "lifecycle")[2]["cause"] == {"type": "toolCall", "tool_call_id": "call-1"}
    shallow = whole_run(server, thread, namespaces=[[]], depth=1, channels=["messages", "lifecycle"])
    assert shallow == [
        e for e in events if len(e["namespace"]) <= 1 and e["method"] in ("messages", "lifecycle")
    ]
    with listening(server, thread, namespaces=[["clerk", "tools"]]) as inner:
        assert up_to(inner, is_token)[-1]["data"]["delta"]["text"] == "About "


def test_two_replies_of_one_node_are_not_mixed(server, thread):
    say(server, thread, "go", "twins")
    texts = []
    for each in data_of(whole_run(server, thread), "messages"):
        if each["event"] == "message-start":
            texts.append("")
        texts[-1] += each.get("delta", {}).get("text", "")
    assert sorted(texts) == ["About left", "About right"]


def test_a_chat_message_approves_nothing_and_other_input_answers(server, thread):
    with listening(server, thread) as events:
        say(server, thread, "Refund it", "chat")
        up_to(events, is_end)
        say(server, thread, "No, wait", "chat")
        assert up_to(events, is_end)[-1]["data"]["event"] == "interrupted"
        command(server, thread, "run.start", assistant_id="chat", input="yes")
        said = [each["content"] for each in data_of(up_to(events, is_end), "values")[-1]["messages"]]
    assert (said[2], said[4:]) == ("No, wait", ["Refunded."])


def test_an_answer_from_the_inbox_reaches_the_page(server, thread):
    with listening(server, thread) as events:
        say(server, thread, "call refund")
        [asked] = data_of(up_to(events, is_end), "input.requested")
        server.post(f"/approvals/{thread}/{asked['interrupt_id']}", answer="yes")
        assert any(map(is_token, up_to(events, is_end)))


def test_a_run_of_another_route_is_told_by_its_state_with_secrets_masked(server, thread):
    server.run(thread, "payment", "/wait", input={"amount": 900, "card": "4111"})
    events = whole_run(server, thread)
    assert [each["method"] for each in events] == ["lifecycle", "values", "input.requested", "lifecycle"]
    command(server, thread, "run.start", assistant_id="payment", input="yes")
    events += whole_run(server, thread, since=events[-1]["seq"])
    assert data_of(events, "values")[-1]["decision"] == "yes" and "'4111'" not in str(events)


def test_a_new_reader_is_not_taken_back_before_an_edit(server, thread):
    command(server, thread, "run.start", assistant_id="payment", input={"amount": 1})
    whole_run(server, thread)
    server.post(f"/threads/{thread}/state", values={"amount": 2})
    assert [each["amount"] for each in data_of(whole_run(server, thread), "values")] == [2]


def test_a_failure_and_a_fork(server, thread):
    with listening(server, thread) as events:
        command(server, thread, "run.start", assistant_id="payment", input={"amount": 1, "service": thread})
        failed = up_to(events, is_end)
        assert failed[-1]["data"] == {
            "event": "failed",
            "graph_name": "payment",
            "error": f"{thread} is down",
        }
        (server.gates / thread).touch()
        point = data_of(failed, "checkpoints")[1]["id"]
        command(
            server,
            thread,
            "run.start",
            assistant_id="payment",
            config={"configurable": {"checkpoint_id": point}},
        )
        forked = up_to(events, is_end)
    assert [each["node"] for each in data_of(forked, "updates")] == ["check", "pay"]


@pytest.mark.parametrize(
    ("method", "params", "status", "code"),
    [
        ("run.stop", {}, 400, "unknown_command"),
        ("state.get", {}, 400, "not_supported"),
        ("run.start", {"input": {}}, 422, "invalid_argument"),
        ("run.start", {"assistant_id": "nobody", "input": {}}, 422, "invalid_argument"),
        ("run.start", {"assistant_id": "payment", "multitaskStrategy": "now"}, 422, "invalid_argument"),
        (
            "run.start",
            {"assistant_id": "payment", "config": {"configurable": {"__x": 1}}},
            422,
            "invalid_argument",
        ),
        ("input.respond", {"interrupt_id": "0" * 32, "response": 1}, 409, "no_such_interrupt"),
        ("input.respond", {"interrupt_id": "0" * 32}, 422, "invalid_argument"),
        ("input.respond", {"interrupt_id": "typo", "response": 1}, 422, "invalid_argument"),
        ("input.respond", {"responses": []}, 422, "invalid_argument"),
    ],
)
def test_a_bad_command_changes_nothing(server, thread, method, params, status, code):
    assert command(server, thread, method, **params).is_client_error
    assert server.http.get(f"/threads/{thread}").status_code == 404
    server.run(thread, "payment", "/wait", input={"amount": 900})
    before, refused = server.state(thread), command(server, thread, method, **params)
    assert (refused.status_code, refused.json()["error"], refused.json()["id"]) == (status, code, 7)
    assert server.state(thread) == before and len(server.http.get(f"/threads/{thread}/runs").json()) == 1


@pytest.mark.parametrize("body", [{}, {"channels": ["debug"]}, {"channels": ["values"], "since": -1}])
def test_a_bad_subscription_is_refused(server, thread, body):
    assert server.post(f"/threads/{thread}/stream/events", **body).status_code == 422


def test_the_older_routes_stream_such_a_run_in_their_modes(server, thread):
    def streamed(run, **params):
        path = f"/threads/{thread}/runs/{run['result']['run_id']}/stream"
        text = server.http.get(path, params=params, headers={"Last-Event-ID": "-1"}).text
        return [(name, json.loads(data)) for name, data in re.findall(r"event: (.*)\ndata: (.*)", text)]

    events = streamed(run := say(server, thread, "go", "chat"))
    assert {name for name, _ in events} == {"metadata", "values", "tasks", "messages", "updates"}
    reply = server.state(thread)["values"]["messages"][-1]
    chunks = [data for _, data in streamed(run, stream_mode="messages-tuple")[1:]]
    assert "".join(chunk["content"] for chunk, _ in chunks) == reply["content"]
    assert {(chunk["id"], about["langgraph_node"]) for chunk, about in chunks} == {(reply["id"], "reply")}
    replied, asked = (data for name, data in events if name == "updates")
    assert ([*replied], asked["__interrupt__"][0]["value"]) == (["reply"], "Refund it?")
    with server.http.stream("GET", f"/threads/{thread}/stream") as following:
        command(server, thread, "input.respond", interrupt_id=asked["__interrupt__"][0]["id"], response="yes")
        assert '"name":"refund"' in next(line for line in following.iter_lines() if '"triggers"' in line)


def test_a_question_closes_while_another_branch_runs(server, thread):
    with listening(server, thread) as events:
        say(server, thread, f"wait {thread}", "eager")
        question = up_to(events, lambda event: event["method"] == "input.requested")[-1]["data"][
            "interrupt_id"
        ]
        command(server, thread, "input.respond", interrupt_id=question, response="yes")
        closed = up_to(events, lambda event: event["method"] == "input.answered")[-1]
        (server.gates / thread).touch()
        assert closed["data"] == {"interrupt_ids": [question]}
        assert up_to(events, is_end)[-1]["data"]["event"] == "completed"
