"""Walks the app's own table of routes, so a new one is tried without being listed. It may need a line in `filled`."""

import re
from contextlib import ExitStack
from typing import TypedDict

import pytest
from fastapi.testclient import TestClient
from langgraph_sdk import Auth
from support.servers import postgres_server

from rotonda.graph import StateGraph
from rotonda.server import Settings, create_app
from rotonda.types import interrupt

HOLD_NO_DATA = {"/ok", "/ready", "/openapi.json", "/studio", "/studio/static/{name}", "/studio/{view:path}"}
HOLD_NO_DATA |= {"/", "/inbox", "/inbox/{view:path}"}
NEED_ONLY_A_CALLER = {"/info"}
MARK = "of-the-red-team"


class State(TypedDict, total=False):
    note: str


def rules():
    auth = Auth()

    @auth.authenticate
    async def member(authorization):
        assert authorization
        return authorization

    @auth.on
    async def own_team(ctx, value):
        if ctx.user.identity == "barred":
            return False
        if ctx.resource == "store":
            value["namespace"] = (ctx.user.identity, *value["namespace"])
        value["metadata"]["team"] = ctx.user.identity
        return {"team": ctx.user.identity}

    return auth


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def http(request):
    graph = (
        StateGraph(State)
        .add_node("ask", lambda state: interrupt(state.get("note")) and None)
        .set_entry_point("ask")
    )
    failing = StateGraph(State).add_node("fail", lambda state: 1 / 0).set_entry_point("fail")
    with ExitStack() as stack:
        db = ":memory:" if request.param == "sqlite" else stack.enter_context(postgres_server()).url
        app = create_app(
            {"ask": graph, "fail": failing}, db=db, settings=Settings(auth=rules(), heartbeat_seconds=0.1)
        )
        yield stack.enter_context(TestClient(app, headers={"authorization": "red"}))


@pytest.fixture(scope="module")
def filled(http):
    """A request for each route, which names one of everything that the red team has."""
    marked = {"metadata": {"note": MARK}}
    assistant = http.post("/assistants", json={"graph_id": "ask", **marked}).json()["assistant_id"]
    start = {"assistant_id": assistant, "input": {"note": MARK}, "if_not_exists": "create", **marked}
    http.post("/threads/t/runs/wait", json=start).raise_for_status()
    state = http.get("/threads/t/state").json()
    run = http.post("/threads/t/runs", json={**start, "after_seconds": 9999}).json()
    cron = http.post("/runs/crons", json={**start, "schedule": "0 0 29 2 *"}).json()
    item = {"namespace": ["shelf"], "key": "k"}
    http.put("/store/items", json={**item, "value": {MARK: 1}}).raise_for_status()
    http.post("/threads/failed/runs/wait", json={**start, "assistant_id": "fail"})
    retry = http.post("/retries", json={}).json()
    http.get(f"/threads/failed/runs/{retry['threads'][0]['run_id']}/join")
    ids = {
        **retry,
        **cron,
        **run,
        **state["checkpoint"],
        "interrupt_id": state["interrupts"][0]["id"],
        "namespace": "x",
    }
    body = {
        **item,
        "value": {},
        "assistant_id": "ask",
        "graph_id": "ask",
        "thread_id": "t",
        "thread_ids": ["t"],
    }
    body.update(run_ids=[run["run_id"]], schedule="0 0 29 2 *", version=1, answer="yes", input={})
    body.update(if_exists="do_nothing", if_not_exists="create")
    body.update(id=1, method="run.start", params={"assistant_id": "ask", "input": {}}, channels=["values"])
    special = {"/runs/batch": [body], "/retries": {}, "/assistants": {**body, "assistant_id": assistant}}
    return [
        (method, route.path, re.sub(r":\w+}", "}", route.path).format(**ids), special.get(route.path, body))
        for route in http.app.routes
        if route.path not in HOLD_NO_DATA
        for method in getattr(route, "methods", None) or ["POST"]
    ]


def walk(http, filled, who):
    for method, route, path, body in filled:
        query = {"namespace": "shelf", "key": "k"}
        headers = {"authorization": who, "accept": "application/json, text/event-stream"}
        sent = None if method == "GET" else body
        yield f"{method} {route}", http.request(method, path, params=query, json=sent, headers=headers)


def what_red_has(http):
    searches = ["/threads/search", "/assistants/search", "/runs/crons/search", "/store/items/search"]
    found = [http.post(path, json={}).json() for path in [*searches, "/threads/t/history"]]
    return [*found, http.get("/threads/t/runs").json()]


def test_every_route_declares_its_resource_and_action(http):
    undeclared = {route.path for route in http.app.routes if not getattr(route, "needs", None)}
    assert undeclared == HOLD_NO_DATA


def test_a_stranger_gets_401_everywhere(http, filled):
    assert len(filled) > 60
    assert {
        name: reply.status_code for name, reply in walk(http, filled, "") if reply.status_code != 401
    } == {}


def test_a_handler_that_refuses_is_heard_everywhere(http, filled):
    before = what_red_has(http)
    replies = {name: reply for name, reply in walk(http, filled, "barred") if reply.status_code != 403}
    assert {name.split()[1] for name in replies} == NEED_ONLY_A_CALLER, {
        n: r.text for n, r in replies.items()
    }
    assert what_red_has(http) == before


def test_another_team_sees_and_changes_nothing(http, filled):
    before = what_red_has(http)
    assert all(MARK in str(each) for each in before)
    for name, reply in walk(http, filled, "blue"):
        has_id = "{" in name
        assert reply.status_code == 404 if has_id else reply.status_code not in (500, 503), (name, reply.text)
        assert '"red"' not in reply.text, name
        assert MARK not in reply.text, name
    assert what_red_has(http) == before


def test_figures_count_only_ones_own(http, filled):
    green = {"authorization": "green"}
    for path, own in (("/threads/count", 2), ("/assistants/count", 1), ("/runs/crons/count", 1)):
        assert (http.post(path, json={}).json(), http.post(path, json={}, headers=green).json()) == (own, 0)
    assert http.get("/overview", headers=green).json()["threads"] == {}
    assert http.get("/approvals", headers=green).json() == []
    assert http.get("/metrics", headers=green).status_code == 403


def test_mcp_reaches_only_ones_own_threads(http, filled):
    def result(who):
        params = {"name": "rotonda_result", "arguments": {"thread_id": "failed"}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return http.post(
            "/mcp", json=request, headers={"authorization": who, "accept": "application/json"}
        ).text

    pytest.importorskip("mcp")
    assert "ZeroDivisionError" in result("red") and "There is no thread" in result("blue")
