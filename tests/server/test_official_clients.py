import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from langgraph_sdk import errors, get_sync_client
from support.serving import until

STEPS = ["first", "second", "third"]


@pytest.fixture
def client(served, thread):
    with get_sync_client(url=served.url, api_key=None) as made:
        made.threads.create(thread_id=thread, metadata={"mark": thread})
        yield made


def test_a_streamed_run_pauses_is_found_and_resumes(client, thread):
    parts = list(client.runs.stream(thread, "expense", input={"amount": 9}, stream_mode="updates"))
    assert parts[-1].data["__interrupt__"][0]["value"] == {"amount": 9}
    [found] = client.threads.search(
        metadata={"mark": thread}, values={"amount": 9}, extract={"n": "values.amount"}
    )
    assert (found["status"], found["extracted"]) == ("interrupted", {"n": 9})
    twin = client.threads.copy(thread)["thread_id"]
    assert client.runs.wait(thread, "expense", command={"resume": "yes"})["log"] == ["ask", "pay"]
    assert [state["next"] for state in client.threads.get_history(thread, limit=2)] == [[], ["pay"]]
    client.threads.update_state(twin, {"decision": "no"}, as_node="ask")
    assert client.runs.wait(twin, "expense")["decision"] == "no"


def test_a_stream_resumes_after_an_id_and_says_when_it_cannot(client, thread):
    parts = list(client.runs.stream(thread, "steps", input={}))
    run_id = parts[0].data["run_id"]
    assert list(client.runs.join_stream(thread, run_id, last_event_id=parts[1].id)) == parts[2:]
    gap, *rest = client.runs.join_stream(thread, run_id, last_event_id="earlier-3")
    assert (gap.event, rest) == ("gap", parts)


def test_tokens_arrive_as_tuples_growing_messages_and_events(client):
    modes = ["messages-tuple", "messages", "events"]
    parts = list(client.runs.stream(None, "chat", input={}, stream_mode=modes))
    assert "".join(p.data[0]["content"] for p in parts if p.event == "messages") == "buenos días"
    assert [p.data[0]["content"] for p in parts if p.event == "messages/partial"][-1] == "buenos días"
    assert "on_chat_model_stream" in {p.data["event"] for p in parts if p.event == "events"}


def test_a_factory_gets_the_config_of_the_assistants_current_version(client):
    assistant = client.assistants.create("made", {"configurable": {"name": "one"}})["assistant_id"]
    client.assistants.update(assistant, config={"configurable": {"name": "two"}})
    assert client.runs.wait(None, assistant, input={})["seen"] == "hola two"
    client.assistants.set_latest(assistant, 1)
    assert client.runs.wait(None, assistant, input={})["seen"] == "hola one"


@pytest.mark.parametrize(
    ("strategy", "left"), [("enqueue", STEPS), ("interrupt", ["first"]), ("rollback", [])]
)
def test_a_second_run_meets_the_first_by_its_strategy(client, thread, tmp_path, strategy, left):
    client.runs.wait(thread, "steps", input={})
    client.runs.create(thread, "steps", input={"gate": str(tmp_path / "go")})
    until(lambda: client.threads.get_state(thread)["next"] == ["second"])
    with pytest.raises(errors.ConflictError):
        client.runs.create(thread, "steps", input={}, multitask_strategy="reject")
    run = client.runs.create(thread, "steps", input={"gate": str(tmp_path)}, multitask_strategy=strategy)
    if strategy == "enqueue":
        (tmp_path / "go").touch()
    assert client.runs.join(thread, run["run_id"])["log"] == [*STEPS, *left, *STEPS]


def test_leaving_a_stream_can_cancel_its_run(client, thread):
    parts = client.runs.stream(thread, "steps", input={"gate": "never"}, on_disconnect="cancel")
    run_id = next(parts).data["run_id"]
    parts.close()
    until(lambda: client.runs.get(thread, run_id)["status"] == "interrupted")


def test_a_threads_stream_follows_its_runs(client, thread):
    run = client.runs.create(thread, "steps", input={}, after_seconds=1)
    parts = (part for part in client.threads.join_stream(thread, stream_mode="lifecycle"))
    assert next(parts).data["run_id"] == run["run_id"]
    assert next(parts).data["status"] == "run_done"


def test_a_thread_goes_when_its_time_to_live_ends(client):
    short = client.threads.create(ttl=0.002)["thread_id"]
    until(lambda: not client.threads.search(ids=[short]))


def test_the_javascript_client_streams_a_run_with_a_pause(served):
    folder = Path(__file__).parent / "javascript"
    if not (shutil.which("node") and (folder / "node_modules").exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Run `npm install` in {folder}")
    done = subprocess.run(["node", "pause.js", served.url], cwd=folder, stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout) == {"asked": {"amount": 9}, "log": ["ask", "pay"]}
