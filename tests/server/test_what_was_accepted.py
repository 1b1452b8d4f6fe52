"""What the server accepted is carried out once, whatever else happens."""

import asyncio
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any, TypedDict

import psycopg
import pytest
from support.clocks import in_an_instant
from support.in_process import edit, run, serving, state
from support.servers import forgetful_postgres
from support.serving import until

from rotonda.checkpoint import open_saver
from rotonda.errors import GraphDrained, StorageError
from rotonda.graph import START, StateGraph
from rotonda.server._data.schema import Cron
from rotonda.server._runs import readiness, schedules
from rotonda.types import interrupt


class State(TypedDict, total=False):
    seconds: float
    seen: Any


def line(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def ask(state):
    return {"seen": interrupt("Pay?", deadline=state.get("seconds", 999), default="expired")}


def outcome(http, thread="a"):
    return until(lambda: state(http, thread)["values"].get("seen"))


@pytest.mark.parametrize("delay", ["no slot", "after_seconds"])
def test_an_answer_that_was_accepted_in_time_beats_its_deadline(delay):
    async def busy(state):
        while time.time() < state["seconds"]:
            await asyncio.sleep(0.02)

    with serving({"graph": line(ask), "busy": line(busy)}, max_concurrent_runs=1) as http:
        with in_an_instant():
            [pause] = run(http, input={"seconds": 0.3}).json()["__interrupt__"]
            if delay == "no slot":
                run(http, "", "b", "busy", input={"seconds": pause["deadline"] + 0.3})
            run(
                http, "", command={"resume": "yes"}, after_seconds=0.6 * (delay != "no slot")
            ).raise_for_status()
        assert outcome(http) == "yes"
        steps = http.get("/threads/a/trail").json()["steps"]
    [record] = [each for step in steps for visit in step["visits"] for each in visit["pauses"]]
    assert (record["answered_by"], record["answered_at"] < pause["deadline"]) == ("E-1042", True)


def test_an_answer_after_the_deadline_is_refused_and_names_no_approver(monkeypatch):
    monkeypatch.setattr(schedules, "fire_all_due", lambda services: asyncio.sleep(0))
    with serving(line(ask)) as http:
        [pause] = run(http, input={"seconds": 0.01}).json()["__interrupt__"]
        until(lambda: time.time() > pause["deadline"])
        assert http.post(f"/approvals/a/{pause['id']}", json={"answer": "yes"}).status_code == 409
        assert "answered_by" not in http.get(f"/approvals/a/{pause['id']}").json()


def test_a_cancelled_run_is_not_recovered_and_takes_no_answer(tmp_path):
    go = threading.Event()

    def slow(state):
        go.wait(20)
        return {"seen": "done"}

    with serving(line(slow), tmp_path / "runs.db") as http:
        path = run(http, "", input={}).headers["content-location"]
        until(lambda: state(http)["next"] == ["slow"])
        http.post("/runs/cancel", json={"thread_id": "a", "run_ids": []}).raise_for_status()
        assert http.get(path).json()["cancel_reason"] is None
        http.post(f"{path}/cancel?wait=true")
        go.set()
        with open_saver(tmp_path / "runs.db") as saver:
            assert line(slow).compile(saver, name="graph").recover() == {}
        assert http.get("/threads/a").json()["status"] == "idle"
        assert run(http, command={"resume": "yes"}).status_code == 409
        assert run(http).json() == {"seen": "done"}


def test_threads_of_a_program_are_answered_edited_and_woken_under_their_own_name(tmp_path):
    with open_saver(tmp_path / "runs.db") as saver:
        graph = line(ask).compile(saver, name="expenses")
        for thread, seconds in (("a", 999), ("due", 0.01), ("edited", 999)):
            graph.invoke({"seconds": seconds}, {"configurable": {"thread_id": thread}})
        line(ask).compile(saver).invoke({}, {"configurable": {"thread_id": "unnamed"}})
        with serving(line(ask).compile(name="expenses"), tmp_path / "runs.db") as http:
            assert outcome(http, "due") == "expired"
            pause, _ = http.get("/approvals", params={"graph_id": "graph"}).json()
            http.post(f"/approvals/a/{pause['id']}", json={"answer": "yes"}).raise_for_status()
            assert outcome(http) == "yes"
            edit(http, {"seconds": 5}, "edited").raise_for_status()
            assert (
                f"{line(ask).compile().stored_name}=MODULE:GRAPH"
                in edit(http, {}, "unnamed").json()["detail"]
            )
        assert len([*saver.threads(graph="expenses")]) == 3


class Panic(BaseException):
    pass


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        StorageError("mine"),
        StorageError("mine", transient=True),
        GraphDrained(),
        Panic(),
        KeyboardInterrupt(),
    ],
    ids=repr,
)
def test_whatever_a_node_raises_fails_its_run_once(error, is_async):
    calls = []

    def node(state):
        calls.append(1)
        raise error

    async def awaited(state):
        node(state)

    with serving(line(awaited if is_async else node)) as http:
        assert run(http, input={}).json()["__error__"]["error"] == type(error).__name__
        assert (calls, http.get("/threads/a").json()["status"]) == ([1], "error")


@pytest.mark.parametrize(("transient", "result"), [(True, "seen"), (False, "__error__")])
def test_only_an_outage_of_the_database_gets_another_attempt(monkeypatch, transient, result):
    def node(state):
        return {"seen": 1}

    with serving(line(node)) as http:
        backend = http.app.state.services.ledger.backend
        errors, acquire = (
            [StorageError(f"{backend.name} cannot be used.", transient=transient)],
            backend.acquire,
        )

        def fail_once(*arguments):
            if errors:
                raise errors.pop()
            return acquire(*arguments)

        monkeypatch.setattr(backend, "acquire", fail_once)
        assert [*run(http, input={}).json()] == [result]


def test_clean_restarts_do_not_count_against_a_run(tmp_path):
    began, go = [], threading.Event()

    async def slow(state):
        began.append(1)
        while not go.is_set():
            await asyncio.sleep(0.01)
        return {"seen": "done"}

    for start in range(1, 7):
        with serving(line(slow), tmp_path / "runs.db", max_run_attempts=1, drain_seconds=0.01) as http:
            if start == 1:
                run(http, "", input={})
            until(lambda: len(began) == start)  # noqa: B023
            if start == 6:
                go.set()
                assert outcome(http) == "done"


def test_a_full_queue_holds_up_no_answer_and_no_deadline():
    go = threading.Event()

    def slow(state):
        go.wait(20)

    with serving({"graph": line(ask), "slow": line(slow)}, max_queued_runs=1) as http:
        assert [run(http, "", "later", input={}, after_seconds=999).status_code for _ in "12"] == [200, 429]
        run(http, input={}).raise_for_status()
        run(http, "", "b", "slow", input={})
        until(lambda: state(http, "b")["next"] == ["slow"])
        run(http, thread="due", input={"seconds": 1})
        refused = http.post("/runs/batch", json=[{"assistant_id": "slow", "thread_id": "b"}] * 2)
        assert (refused.status_code, len(refused.json()["accepted"])) == (429, 1)
        assert run(http, command={"resume": "yes"}).json()["seen"] == "yes"
        assert outcome(http, "due") == "expired"
        go.set()


def test_a_server_with_a_full_disk_is_not_ready(tmp_path, monkeypatch):
    monkeypatch.setattr(readiness, "_FRESH_SECONDS", 0)
    with serving(line(ask), tmp_path / "runs.db") as http:
        db = http.app.state.services.db
        assert http.get("/ready").status_code == 200
        db.query("PRAGMA max_page_count = 1")  # as many as it has
        assert http.get("/ready").status_code == 503
        db.query("PRAGMA max_page_count = 100000")
        assert http.get("/ready").status_code == 200


def test_a_client_that_reconnects_keeps_its_modes():
    with serving(line(ask)) as http:
        path = run(http, input={}, stream_mode=["values", "updates"]).headers["content-location"]
        first = http.get(f"{path}/stream", params={"stream_mode": '["updates"]'})
        again = http.get(first.headers["location"], headers={"Last-Event-ID": "-1"}).text
        assert ("event: updates" in again, "event: values" in again) == (True, False)


@pytest.mark.parametrize(
    ("schedule", "coming"), [("30 1 * * *", "11-02T06:30"), ("30 * * * *", "11-01T06:30")]
)
def test_a_crons_next_date_is_ahead_while_an_hour_is_repeated(schedule, coming):
    cron = Cron("c", "a", None, None, schedule, "America/New_York", True, None, None, {}, "", 0, 0)
    second_ten_past_one = datetime(2026, 11, 1, 6, 10, tzinfo=timezone.utc).timestamp()
    assert (
        schedules.next_date(cron, second_ten_past_one)
        == datetime.fromisoformat(f"2026-{coming}+00:00").timestamp()
    )


@pytest.mark.parametrize(("zone", "hour"), [(None, "09"), ("America/Bogota", "14")])
def test_an_end_time_with_no_offset_is_in_the_crons_zone(zone, hour):
    with serving(line(ask)) as http:
        cron = {"assistant_id": "graph", "schedule": "0 0 1 1 *", "end_time": "2099-01-01T09:00:00"}
        made = http.post("/runs/crons", json={**cron, "timezone": zone}).json()
        assert made["end_time"].startswith(f"2099-01-01T{hour}:00")


@pytest.mark.parametrize("when", ["the run has begun", "the run has ended"])
def test_a_crash_of_postgres_alone_undoes_nothing_in_a_runs_record(when):
    def crash_if(moment):
        if when == moment:
            postgres.restart(crash=True)

    @contextmanager
    def factory(config):  # it is called before the run's first synced write
        if "run_id" in config["configurable"] and not crashed:
            crashed.append(crash_if("the run has begun"))
        yield line(ask).compile()

    crashed = []
    with (
        forgetful_postgres() as postgres,
        serving({"graph": factory}, postgres.url) as http,
    ):
        assert "__interrupt__" in run(http, input={}).json()
        crash_if("the run has ended")
        with psycopg.connect(postgres.url) as reader:
            stored = reader.execute("SELECT status, attempt FROM rotonda_server_runs").fetchall()
        assert (stored, len(crashed)) == ([("success", 1)], 1)
        assert run(http, command={"resume": "yes"}, multitask_strategy="reject").json() == {"seen": "yes"}
