import json
from datetime import datetime

import pytest
from fastapi.testclient import TestClient
from support.serving import rotonda, until

from rotonda.graph import StateGraph
from rotonda.server import Caller, Settings, create_app


def fail(server, team, name, service="bank"):
    given = {
        "input": {"amount": 1, "service": f"{team}-{service}"},
        "config": {"configurable": {"bank": name}},
    }
    assert (
        "__error__"
        in server.run(f"{team}-{name}", "payment", "/wait", metadata={"team": team}, **given).json()
    )


def ended(server, retry):
    def progress():
        found = server.http.get(f"/retries/{retry['retry_id']}").json()
        return not (found["waiting"] or found["running"]) and {stage: n for stage, n in found.items() if n}

    return until(progress)


def test_the_threads_that_match_go_on_from_their_failed_step_at_the_rate(server, thread):
    for name, service in (("a", "bank"), ("b", "bank"), ("c", "mail")):
        fail(server, thread, name, service)
    asked = {"metadata": {"team": thread}, "graph_id": "payment", "error": "BANK is down", "per_second": 4}
    listed = server.post("/retries", dry_run=True, **asked).json()["threads"]
    assert [each["thread_id"] for each in listed] == [f"{thread}-a", f"{thread}-b"]
    assert server.http.get(f"/threads/{thread}-a").json()["status"] == "error"

    (server.gates / f"{thread}-bank").touch()
    asked_at = datetime.now().timestamp()
    assert ended(server, server.post("/retries", **asked).json()) == {"succeeded": 2}
    assert [server.state(f"{thread}-{name}")["values"]["log"] for name in "abc"] == [
        ["check", "a"],
        ["check", "b"],
        ["check"],
    ]
    assert datetime.fromisoformat(server.state(f"{thread}-b")["created_at"]).timestamp() >= asked_at + 0.25
    assert server.post("/retries", **asked).json()["threads"] == []


def test_a_retry_can_be_stopped(server, thread):
    fail(server, thread, "a"), fail(server, thread, "b")
    retry = server.post("/retries", metadata={"team": thread}, per_second=0.01).json()
    server.join(retry["threads"][0])
    assert server.http.delete(f"/retries/{retry['retry_id']}").status_code == 204
    assert ended(server, retry) == {"failed": 1, "cancelled": 1}
    assert server.http.get(f"/threads/{thread}-b").json()["status"] == "error"


def test_a_thread_that_has_gone_on_is_not_pushed_past_its_breakpoint(server, thread):
    fail(server, thread, "a"), fail(server, thread, "b")
    (server.gates / f"{thread}-bank").touch()
    retry = server.post("/retries", metadata={"team": thread}, per_second=0.5).json()
    server.run(f"{thread}-b", "payment", "/wait", input={"amount": 2}, interrupt_before=["pay"])
    ended(server, retry)
    assert server.state(f"{thread}-b")["next"] == ["pay"]


def test_the_command_shows_progress_and_fails_if_a_thread_does(server, thread, tmp_path):
    fail(server, thread, "a"), fail(server, thread, "b", "mail")
    (server.gates / f"{thread}-bank").touch()
    done = rotonda(
        "retry", "--url", server.url, "--metadata", f"team={thread}", "--since", "1h", "--json", cwd=tmp_path
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "1 succeeded, 1 failed")
    assert len(json.loads(done.stdout)["threads"]) == 2


@pytest.mark.parametrize(
    "wrong",
    [{"graph": "payment"}, {"graph_id": "paymnet"}, {"per_second": 0}, {"status": "idle"}, {"error": ""}],
)
def test_a_bad_filter_starts_nothing(server, thread, wrong):
    fail(server, thread, "a")
    assert server.post("/retries", **wrong).status_code == 422
    assert len(server.http.get(f"/threads/{thread}-a/runs").json()) == 1


def test_a_retry_acts_as_the_user_whose_run_failed():
    seen = []

    def pay(state, config):
        seen.append(config["configurable"]["langgraph_auth_user_id"])
        raise ConnectionError("down")

    def authenticate(request):
        return Caller(request.headers["who"], "admin")

    graph = StateGraph(dict).add_node(pay).set_entry_point("pay")
    with TestClient(
        create_app({"pay": graph}, db=":memory:", settings=Settings(authenticate=authenticate))
    ) as http:
        start = {"assistant_id": "pay", "input": {}, "if_not_exists": "create"}
        http.post("/threads/a/runs/wait", json=start, headers={"who": "ana"})
        http.headers["who"] = "operator"
        [retried] = http.post("/retries", json={}).json()["threads"]
        http.get(f"/threads/a/runs/{retried['run_id']}/join")
    assert seen == ["ana", "ana"]
