import re
import sqlite3
import uuid
from contextlib import ExitStack
from itertools import islice

import httpx
import pytest
from support.serving import PROJECT, Served, rotonda, until

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.server import Caller
from rotonda.server._auth.keys import create_key
from rotonda.server._data.storage import database_of

ROLES = {"owner": "runner", "other": "runner", "viewer": "viewer", "approver": "approver"}
PUBLIC = ("/ok", "/ready")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    with SqliteSaver(folder / "runs.db") as saver:
        database = database_of(saver)
        keys = {name: {"X-Api-Key": create_key(database, Caller(name, role))} for name, role in ROLES.items()}
    with Served(folder) as server:
        server.keys = keys
        yield server


@pytest.fixture
def owned(server, thread):
    """One of everything, each marked "private", and every route with their ids filled in."""
    key, mark = server.keys["owner"], {"note": "private"}
    assistant = server.post("/assistants", key, graph_id="expense", metadata=mark).json()["assistant_id"]
    server.run(thread, assistant, "/wait", key, input={"amount": 1, "seen": "private"}, metadata=mark)
    state = server.http.get(f"/threads/{thread}/state", headers=key).json()
    run = server.run(thread, assistant, "", key, input={}, after_seconds=999, metadata=mark).json()
    cron = server.post(
        "/runs/crons", key, assistant_id=assistant, schedule="0 0 29 2 *", metadata=mark
    ).json()
    item = {"namespace": ["owner", "private"], "key": "k", "value": mark}
    assert server.http.put("/store/items", json=item, headers=key).status_code == 204
    server.run(f"{thread}-failed", "job", "/wait", key, input={"do": "fail"})
    retry = server.post("/retries", key, ids=[f"{thread}-failed"]).json()
    server.http.get(f"/threads/{thread}-failed/runs/{retry['threads'][0]['run_id']}/join", headers=key)
    ids = {
        **retry,
        **run,
        **cron,
        **state["checkpoint"],
        "interrupt_id": state["interrupts"][0]["id"],
        "namespace": "x",
    }
    body = {
        **item,
        "assistant_id": assistant,
        "thread_id": thread,
        "thread_ids": [thread],
        "graph_id": "expense",
    }
    body.update(run_ids=[run["run_id"]], schedule="0 0 1 1 *", version=1, answer="yes", input={})
    body.update(if_exists="do_nothing", if_not_exists="create")
    body.update(
        id=1, method="run.start", params={"assistant_id": "expense", "input": {}}, channels=["values"]
    )
    special = {"/runs/batch": [body], "/retries": {}}
    routes = [
        (method.upper(), path, path.format(**ids), special.get(path, body))
        for path, methods in server.http.get("/openapi.json").json()["paths"].items()
        for method in methods
        if path not in PUBLIC
    ]
    assert len(routes) > 50
    return routes


def walk(server, routes, key):
    for method, template, path, body in routes:
        query = {"namespace": "owner.private", "key": "k", "graph_id": "expense"}
        sent = None if method == "GET" else body
        with server.http.stream(method, path, json=sent, params=query, headers=key) as reply:
            yield f"{method} {template}", reply


def tables(server):
    with sqlite3.connect(server.db) as connection:
        return [line for line in connection.iterdump() if "server_tenant" not in line]  # its beats go on


def test_every_route_needs_a_valid_key(server, owned):
    forged = {"X-Api-Key": server.keys["owner"]["X-Api-Key"][:-1] + "x"}
    for key in (None, forged):
        assert {reply.status_code for _, reply in walk(server, owned, key)} == {401}
    assert server.keys["owner"]["X-Api-Key"][-20:] not in str(tables(server))


def test_no_route_shows_or_changes_what_another_runner_owns(server, owned):
    before = tables(server)
    for route, reply in walk(server, owned, server.keys["other"]):
        if "{" in route or "/store/items" in route:
            assert reply.status_code in (403, 404) or route.endswith("search"), route
        assert reply.status_code != 422 and not re.search(b'"private"', reply.read()), route
    assert tables(server) == before


def test_a_viewer_reads_everything_and_changes_nothing(server, owned):
    before = tables(server)
    for route, reply in walk(server, owned, server.keys["viewer"]):
        reads = re.search("^GET|search$|count$|history$|versions$|checkpoint$|namespaces$|events$", route)
        assert reply.status_code == (200 if reads else 403), route
    assert tables(server) == before


def test_an_approver_answers_for_others_and_is_recorded(server, thread):
    key = server.keys["approver"]
    server.run(thread, "expense", "/wait", server.keys["owner"], input={"amount": 1})
    assert server.http.get(f"/threads/{thread}", headers=key).status_code == 404
    [pause] = server.http.get("/approvals", params={"thread_id": thread}, headers=key).json()
    path = f"/approvals/{thread}/{pause['id']}"
    assert server.post(f"{path}?wait=true", key, answer="yes").json()["status"] == "success"
    assert server.post(path, server.keys["owner"], answer="no").json()["answered_by"] == "approver"


def test_a_revoked_key_stops_working_and_its_streams_close(server, thread):
    key = rotonda("keys", "create", uuid.uuid4(), "--db", server.db, cwd=server.folder).stdout.strip()
    bearer = {"Authorization": f"Bearer {key}"}
    until(lambda: server.http.get("/info", headers=bearer).is_success)
    run = server.run(thread, "steps", "", bearer, input={}, after_seconds=600).json()
    asked = [
        ("GET", "/stream", None),
        ("GET", f"/runs/{run['run_id']}/stream", None),
        ("GET", f"/runs/{run['run_id']}/join", None),
        ("POST", "/stream/events", {"channels": ["values"]}),
    ]
    with ExitStack() as stack:
        replies = [
            stack.enter_context(
                server.http.stream(method, f"/threads/{thread}{path}", json=body, headers=bearer)
            )
            for method, path, body in asked
        ]
        rotonda("keys", "revoke", key.split("_")[1], "--db", server.db, cwd=server.folder)
        for reply in replies:
            with pytest.raises(httpx.RemoteProtocolError):
                [*islice(reply.iter_raw(), 10)]  # or heartbeats would come for ever
    assert server.http.get("/info", headers=bearer).status_code == 401


def test_a_web_page_cannot_drive_a_server_without_keys(served):
    for header in ({"Host": "rebound.example"}, {"Origin": "https://page.example"}, {"Origin": "null"}):
        assert served.post("/threads", header).status_code == 403
    assert served.post("/threads", {"X-Forwarded-For": "192.0.2.1"}).status_code == 401
    assert served.post("/threads", {"Origin": served.url}).status_code == 200


def test_an_encryption_key_in_the_config_stops_the_start(tmp_path):
    (tmp_path / "langgraph.json").write_text(
        (PROJECT / "langgraph.json").read_text().replace("dockerfile_lines", "encryption")
    )
    done = rotonda("serve", cwd=tmp_path)
    assert done.returncode == 2 and "'encryption'" in done.stderr
