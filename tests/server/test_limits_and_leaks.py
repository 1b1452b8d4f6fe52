import json

import pytest
from support.serving import until

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b" " * (10 * 2**20 + 1), 413),
        (b'{"metadata": {"a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}}", 422),
        (b'{"metadata": {"a": "\\"' + b"[" * 100 + b'"}}', 200),
        (b'{"metadata": {"a": NaN}}', 422),
        (b'{"metadata": {"a": "\\ud800"}}', 422),
        (b'{"metadata": {"a": "\\u0000"}}', 200),
        (b'{"limit": 1001}', 422),
        (b'{"sort_by": "1; DROP TABLE rotonda_threads"}', 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_body_is_held_to_the_limits(served, body, status):
    assert served.http.post("/threads/search", content=body, headers=JSON).status_code == status


def test_a_request_cannot_set_internal_config_or_another_thread(served, thread):
    for config in ({"configurable": {"__rotonda_task": 1}}, {"langgraph_auth_user_id": "admin"}):
        assert served.run(thread, "steps", input={}, config=config).status_code == 422
    served.run(thread, "steps", "/wait", input={}, config={"thread_id": "x"}, checkpoint={"thread_id": "x"})
    assert served.http.get("/threads/x").status_code == 404
    assert len(served.state(thread)["values"]["log"]) == 3


def test_secret_keys_and_credentials_never_leave(served, thread):
    modes = ["values", "updates", "debug", "tasks", "checkpoints", "events"]
    settings = {"config": {"api_key": "open-sesame"}, "stream_mode": modes}
    replies = [served.run(thread, "steps", "/stream", input={"card": "4111-1111"}, **settings)]
    replies += [served.http.get(f"/threads/{thread}{path}") for path in ("", "/state", "/history", "/runs")]
    replies += [served.post("/threads/search", ids=[thread], extract={"it": "values.card"})]
    for reply in replies:
        assert "********" in reply.text and "4111-1111" not in reply.text and "open-sesame" not in reply.text
    assert served.post("/threads/count", values={"card": "4111-1111"}).json() == 0


def test_a_traceback_stays_in_the_log(served, thread):
    reply = served.run(thread, "job", "/wait", input={"do": "fail"})
    assert reply.json() == {"__error__": {"error": "ValueError", "message": "ledger is closed"}}
    assert "served_graphs.py" in served.log and "'dockerfile_lines'" in served.log
    assert 'rotonda_runs_total{graph="job",status="error"}' in served.http.get("/metrics").text


def test_a_node_that_blocks_its_loop_stalls_no_request(served, thread, tmp_path):
    run = served.run(thread, "job", input={"do": "block", "gate": str(tmp_path / "go")}).json()
    until((tmp_path / "go.began").exists)
    assert served.state(thread)["next"] == ["work"]
    (tmp_path / "go").touch()
    assert served.join(run)["log"] == ["work"]


def test_a_reader_who_stalls_misses_events_and_the_run_ends(served, thread):
    body = {"assistant_id": "job", "input": {"do": "flood", "amount": 500}, "stream_mode": "custom"}
    served.post("/threads", thread_id=thread)
    with served.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as reply:
        until(lambda: served.http.get(reply.headers["content-location"]).json()["status"] == "success")
        text = reply.read().decode()
    assert f"event: gap\ndata: {json.dumps({'reason': 'expired'}, separators=(',', ':'))}" in text
    assert text.count("event: custom") < 400
