"""What an application with its own sign-in must see, from one server or a fleet. It is in `server/application`."""

import json
import uuid
from pathlib import Path

from support.serving import until

CONFIG = Path(__file__).parents[1] / "server" / "application" / "langgraph.json"
SECRET = {"ROTONDA_WEBHOOK_SECRET": "whsec_c2hhcmVk"}


def by(token, **more):
    return {"authorization": f"Bearer {token}", **more}


def check_nodes_know_their_caller(server):
    headers = by("ana.red.chat", **{"x-region": "south", "x-internal": "1", "x-api-key": "k"})
    assert server.post("/runs/wait", headers, assistant_id="caller", input={}).json()["seen"] == {
        "user": "ana",
        "wanted": "red",
        "permissions": ["chat"],
        "headers": {"x-region": "south"},
        "started": "yes",
        "made": {"team": "red"},
        "child": {"seen": {"user": "ana", "tone": "dry", "for": "threads_create_run"}},
    }


def check_approvals(server, got):
    thread = str(uuid.uuid4())
    [pause] = server.run(thread, "claim", "/wait", by("ana.red.finance"), input={}).json()["__interrupt__"]
    path = f"/approvals/{thread}/{pause['id']}"

    def inbox(token):
        return len(server.http.get(f"/approvals?thread_id={thread}", headers=by(token)).json())

    refused = {"ana.red.finance": 403, "bo.red": 403, "root.red.rotonda:admin": 403, "cy.blue.finance": 404}
    for token, status in refused.items():
        assert (inbox(token), server.post(path, by(token), answer="yes").status_code) == (0, status)
    assert (inbox("cfo.red"), inbox("di.red.finance")) == (1, 1)
    assert metrics(server)['rotonda_waiting_questions{graph="claim"}'] == 1
    assert metrics(server)['rotonda_oldest_question_seconds{graph="claim"}'] > 0

    assert server.post(path + "?wait=true", by("di.red.finance"), answer="yes").json()["status"] == "success"
    state = server.http.get(f"/threads/{thread}/state", headers=by("ana.red")).json()
    assert state["values"]["seen"] == {"answer": "yes", "by": "di"}
    server.run(late := str(uuid.uuid4()), "claim", "/wait", by("ana.red"), input={"seconds": 2})

    def events(thread):
        bodies = [json.loads(body) for _, _, body in got]
        return {each["type"]: each["data"] for each in bodies if each["data"]["thread_id"] == thread}

    until(lambda: "question.answered" in events(thread) and "question.expired" in events(late))
    asked = events(thread)["question.asked"]
    assert (asked["value"], asked["approvers"], asked["requesters"]) == ("Pay?", ["cfo", "finance"], ["ana"])
    assert asked["link"].endswith(f"/inbox/{thread}/{pause['id']}")
    assert events(thread)["question.answered"]["answered_by"] == "di"
    assert (len(got), len(events(thread)), len(events(late))) == (4, 2, 2)
    found = metrics(server)
    assert found['rotonda_waiting_questions{graph="claim"}'] == 0
    assert found['rotonda_tokens_total{graph="claim",kind="input"}'] == 60
    assert found['rotonda_cost_total{graph="claim"}'] == 0.5


def metrics(server):
    text = server.http.get("/metrics", headers={"x-api-key": server.env["ROTONDA_ADMIN_KEY"]}).text
    lines = (line.rpartition(" ") for line in text.splitlines() if line.startswith("rotonda_"))
    return {name: float(value) for name, _, value in lines}


def check_a_live_run_takes_an_answer(server, payments):
    """The run's other branch ends only once the payment has been made."""
    thread, ana, cfo = str(uuid.uuid4()), by("ana.red"), by("cfo.red")
    run = server.run(thread, "branches", "", ana, input={"wants": str(payments)}).json()
    [question] = until(lambda: server.http.get(f"/approvals?thread_id={thread}", headers=cfo).json())
    path = f"/approvals/{thread}/{question['id']}?wait=true"
    assert server.post(path, ana, answer="yes").status_code == 403
    assert server.post(path, cfo, answer="yes").json()["status"] == "success"
    result = server.http.get(f"/threads/{thread}/runs/{run['run_id']}/join", headers=ana).json()
    assert (result["seen"], payments.read_text()) == ({"answer": "yes", "by": "cfo"}, "paid for cfo")
