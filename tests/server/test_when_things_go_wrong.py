import asyncio
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated, Any, TypedDict

import httpx
import pytest
from fastapi import HTTPException
from fastapi.testclient import TestClient
from support.serving import PROJECT, Served, receiver, rotonda, until

from rotonda.errors import StorageError
from rotonda.graph import StateGraph
from rotonda.server import Settings, create_app
from rotonda.server._auth import keys
from rotonda.server._auth.access import Reach
from rotonda.server._runs import accepting, schedules
from rotonda.types import Secret, interrupt


class State(TypedDict, total=False):
    seen: Any
    card: Annotated[str, Secret]


def line(*nodes):
    return StateGraph(State).add_sequence(nodes).set_entry_point(nodes[0].__name__)


def ask(state):
    return {"seen": interrupt("Pay?")}


def tell(state, config):
    return {"seen": config["configurable"].get("model")}


@contextmanager
def serving(graph, db=":memory:", **settings):
    app = create_app({"graph": graph}, db=db, settings=Settings(poll_seconds=0.02, **settings))
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as http:
        yield http


def run(http, how="/wait", thread="a", **body):
    body = {"assistant_id": "graph", "input": {}, "if_not_exists": "create", **body}
    return http.post(f"/threads/{thread}/runs{how}", json=body)


def cron(http, thread, **body):
    http.post("/threads", json={"thread_id": thread})
    body = {"assistant_id": "graph", "schedule": "* * * * * *", "input": {}, **body}
    return http.post(f"/threads/{thread}/runs/crons", json=body).json()["cron_id"]


def values(http, thread):
    return http.get(f"/threads/{thread}/state").json()["values"]


def test_a_second_answer_gets_409_also_if_a_later_node_failed():
    def pay(state):
        raise ValueError("ledger is closed")

    with serving(line(ask, pay)) as http:
        [pause] = run(http).json()["__interrupt__"]
        path = f"/approvals/a/{pause['id']}?wait=true"
        assert http.post(path, json={"answer": "yes"}).json()["status"] == "error"
        assert http.post(path, json={"answer": "no"}).status_code == 409
        assert run(http, "", command={"resume": "no"}).status_code == 409
        assert len(http.get("/threads/a/runs").json()) == 2


@pytest.mark.parametrize("by_id", [True, False])
def test_an_answer_that_made_its_node_fail_can_be_replaced(by_id):
    def count(state):
        return {"seen": int(interrupt("How many?"))}

    with serving(line(count)) as http:
        [pause] = run(http).json()["__interrupt__"]
        assert "__error__" in run(http, command={"resume": "many"}).json()
        assert run(http, command={"resume": {pause["id"]: "3"} if by_id else "3"}).json() == {"seen": 3}


def test_a_pause_can_be_answered_after_its_webhooks_host_was_struck_off(tmp_path):
    with receiver() as (host, got):
        with serving(
            line(ask), tmp_path / "runs.db", webhook_hosts=[host], webhook_secret="whsec_c2hhcmVk"
        ) as http:
            [pause] = run(http, webhook=f"http://{host}/").json()["__interrupt__"]
            until(lambda: got)
        with serving(line(ask), tmp_path / "runs.db") as http:
            reply = http.post(f"/approvals/a/{pause['id']}?wait=true", json={"answer": "yes"})
            assert (reply.json().get("status"), len(got)) == ("success", 1)


def test_a_deadline_does_not_wait_for_a_run_that_is_to_start_later():
    def hurry(state):
        return {"seen": interrupt("Pay?", deadline=0.2, default="expired")}

    with serving(line(hurry)) as http:
        run(http, "", after_seconds=3600)
        run(http)
        assert until(lambda: values(http, "a"), 8) == {"seen": "expired"}


def test_a_deadline_that_an_answer_has_overtaken_starts_no_run():
    def hurry(state):
        return {"seen": interrupt("Pay?", deadline=3600, default="expired")}

    with serving(line(hurry, tell).compile(interrupt_before=["tell"])) as http:
        run(http)
        services = http.app.state.services
        wake_at = services.threads.get(services.query, "a").wake_at
        run(http, command={"resume": "yes"})
        assert http.portal.call(schedules.wake_thread, services, "a", wake_at) is None
        assert http.get("/threads/a/state").json()["next"] == ["tell"]


def test_a_run_that_was_stored_is_carried_out_although_its_request_was_cancelled(monkeypatch):
    body = {"assistant_id": "graph", "input": {}, "if_not_exists": "create"}
    store, requests = accepting._store, []

    async def store_and_leave(services, order):
        stored = await store(services, order)
        requests[0].cancel()
        await asyncio.sleep(0)
        return stored

    async def send(services):
        order = accepting.Order(Reach("E-1042", None), "a", body)
        requests.append(asyncio.create_task(accepting.accept(services, order)))
        await asyncio.wait(requests)

    monkeypatch.setattr(accepting, "_store", store_and_leave)
    with serving(line(tell)) as http:
        http.portal.call(send, http.app.state.services)
        assert until(lambda: values(http, "a"), 8) == {"seen": None}


def test_a_cron_that_cannot_be_read_holds_up_no_other(tmp_path):
    with serving(line(tell), tmp_path / "runs.db", encryption_keys=["k" * 32]) as http:
        cron(http, "sealed")
    with serving(line(tell), tmp_path / "runs.db") as http:
        cron(http, "plain")
        until(lambda: values(http, "plain"), 8)


def test_a_crons_new_config_replaces_one_that_had_a_credential():
    with serving(line(tell)) as http:
        made = cron(http, "a", enabled=False, config={"configurable": {"model": "old", "api_key": "k"}})
        http.patch(
            f"/runs/crons/{made}", json={"enabled": True, "config": {"configurable": {"model": "new"}}}
        )
        assert until(lambda: values(http, "a")) == {"seen": "new"}


def test_a_secret_key_is_masked_in_an_update_given_as_pairs():
    with serving(line(ask)) as http:
        run(http)
        run(http, command={"resume": "yes", "update": [["card", "4111-1111"]]})
        for path in ("runs", "history", "state"):
            assert "4111-1111" not in http.get(f"/threads/a/{path}").text


def test_an_exit_in_a_task_of_a_node_fails_only_that_run():
    async def leave():
        sys.exit("usage: tool")

    async def tool(state):
        if state["seen"]:
            await asyncio.create_task(leave())

    with serving(line(tool), drain_seconds=0.1) as http:
        for thread, exits, status in (("a", True, "error"), ("b", False, "success")):
            path = run(http, "", thread, input={"seen": exits}).headers["content-location"]
            until(lambda: http.get(path).json()["status"] == status, 8)  # noqa: B023


def test_a_factory_that_blocks_holds_up_no_other_request():
    began, answered = threading.Event(), threading.Event()

    def factory():
        began.set()
        assert answered.wait(8)
        return line(tell)

    with serving(factory) as http, ThreadPoolExecutor(1) as pool:
        drawing = pool.submit(http.get, "/assistants/graph/graph")
        began.wait(8)
        http.get("/ok")
        answered.set()
        assert drawing.result().status_code == 200


def test_your_authentication_may_refuse_as_fastapi_code_does():
    def expired(request):
        raise HTTPException(401, "The session has expired.")

    with serving(line(tell), authenticate=expired) as http:
        reply = http.get("/info")
        assert (reply.status_code, reply.json()) == (401, {"detail": "The session has expired."})
        assert [http.get(path).status_code for path in ("/ok", "/ready")] == [200, 200]


def test_without_its_database_the_server_is_alive_but_not_ready(monkeypatch):
    def away(*_):
        raise StorageError("The database is away.")

    monkeypatch.setattr(keys, "FRESH_SECONDS", 0)
    with serving(line(tell)) as http:
        http.get("/ready")
        monkeypatch.setattr(http.app.state.services.db, "query", away)
        assert [http.get(path).status_code for path in ("/ok", "/ready")] == [200, 503]


def test_replies_that_a_stop_cuts_short_break_off_and_say_where_to_reconnect(tmp_path):
    body = {"assistant_id": "steps", "input": {"gate": str(tmp_path / "never")}, "if_not_exists": "create"}

    def follow(method, path, **request):
        with server.http.stream(method, path, **request) as reply:
            if method == "GET":
                listening.set()
            with pytest.raises(httpx.RemoteProtocolError):
                reply.read()
            return reply.headers["location"]

    listening = threading.Event()
    with Served(tmp_path, "--drain-seconds", "0.1") as server, ThreadPoolExecutor(3) as pool:
        server.post("/threads", thread_id="a")
        replies = [pool.submit(follow, "GET", "/threads/a/stream?stream_mode=lifecycle")]
        listening.wait(30)
        replies += [
            pool.submit(follow, "POST", f"/threads/a/runs/{how}", json=body) for how in ("stream", "wait")
        ]
        until(lambda: len(server.http.get("/threads/a/runs").json()) == 2)
        server.process.send_signal(signal.SIGTERM)
        ends = [reply.result().rpartition("/")[2] for reply in replies]
    assert ends == ["stream?stream_mode=lifecycle", "stream", "join"]


def test_a_server_whose_port_is_taken_leaves_the_database_alone(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = "--config", PROJECT / "langgraph.json", "--port", taken.getsockname()[1]
        done = rotonda("serve", *flags, cwd=tmp_path)
    assert (done.returncode, "--port" in done.stderr, [*tmp_path.iterdir()]) == (2, True, [])


@pytest.mark.parametrize("command", [["serve", "app:graph"], ["keys", "list"]])
def test_a_missing_extra_is_named(command, tmp_path):
    program = "import sys; sys.modules['fastapi'] = None; from rotonda.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert "'server' extra" in done.stderr
    assert "Traceback" not in done.stderr
