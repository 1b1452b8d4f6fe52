"""Who gets the next slot, and what limits hold back."""

import asyncio
import threading
import time
from contextlib import contextmanager
from typing import TypedDict

import pytest
from fastapi.testclient import TestClient
from support.serving import until

from rotonda.graph import StateGraph
from rotonda.server import Caller, Settings, create_app
from rotonda.types import interrupt


class Job(TypedDict, total=False):
    name: str


class Shop:
    """Runs note their start, and one whose name begins with `held` waits until it is let go."""

    def __init__(self):
        self.began, self.times, self.go, self.runs = [], [], threading.Event(), {}

    async def work(self, job):
        if job["name"] == "asks":
            interrupt("Go on?")
        self.began.append(job["name"])
        self.times.append(time.monotonic())
        while job["name"].startswith("held") and not self.go.is_set():
            await asyncio.sleep(0.005)

    def start(self, name, graph="batch", who="admin", priority="normal", **body):
        body = body or {"input": {"name": name}}
        body.update(assistant_id=graph, if_not_exists="create", metadata={"queue_priority": priority})
        reply = self.http.post(f"/threads/{name}/runs", json=body, headers={"who": who})
        self.runs[name] = reply.headers.get("content-location")
        return reply

    def finish(self, *names):
        for name in names or self.runs:
            self.http.get(f"{self.runs[name]}/join")


@contextmanager
def open_shop(**settings):
    def authenticate(request):
        who = request.headers.get("who", "admin")
        return Caller(who, "admin" if who == "admin" else "runner")

    shop = Shop()
    graph = StateGraph(Job).add_node("work", shop.work).set_entry_point("work")
    chosen = Settings(authenticate=authenticate, **settings)
    with TestClient(create_app({"batch": graph, "chat": graph}, db=":memory:", settings=chosen)) as shop.http:
        try:
            yield shop
        finally:
            shop.go.set()


@pytest.mark.parametrize("other", [{"graph": "chat"}, {"who": "ana"}])
def test_another_graph_or_caller_gets_the_next_slot(other):
    with open_shop(max_concurrent_runs=1) as shop:
        for name in ("held", "b1", "b2", "b3"):
            shop.start(name)
        shop.start("x1", **other), shop.start("x2", **other)
        shop.go.set()
        shop.finish()
    assert shop.began == ["held", "x1", "b1", "x2", "b2", "b3"]


def test_a_graph_with_many_callers_has_one_share():
    with open_shop(max_concurrent_runs=1) as shop:
        for name in ("held", "b1", "b2"):
            shop.start(name, who=name)
        shop.start("x", "chat")
        shop.go.set()
        shop.finish()
    assert shop.began == ["held", "x", "b1", "b2"]


def test_answers_go_first_and_then_priorities():
    with open_shop(max_concurrent_runs=1) as shop:
        shop.start("asks"), shop.finish()
        shop.start("held")
        for priority in ("low", "normal", "high"):
            shop.start(priority, priority=priority)
        shop.start("asks", priority="low", command={"resume": "yes"})
        shop.go.set()
        shop.finish()
    assert shop.began == ["held", "asks", "high", "normal", "low"]


@pytest.mark.parametrize(
    ("who", "priority", "status"), [("ana", "high", 403), ("admin", "now", 422), ("admin", [], 422)]
)
def test_a_wrong_priority_is_refused(who, priority, status):
    with open_shop() as shop:
        refused = shop.start("a", who=who, priority=priority)
        assert (refused.status_code, "queue_priority" in refused.text) == (status, True)
        assert shop.http.get("/threads/a").status_code == 404


@pytest.mark.parametrize(
    ("limits", "other"),
    [(["graph:batch=2"], {"graph": "chat"}), (["caller:*=1", " caller: admin = 2"], {"who": "ana"})],
)
def test_a_limit_holds_back_only_its_own(limits, other):
    with open_shop(run_limits=limits) as shop:
        for name in ("held1", "held2", "third"):
            shop.start(name)
        shop.start("x", **other), shop.finish("x")
        until(lambda: len(shop.began) >= 3)
        assert sorted(shop.began) == ["held1", "held2", "x"]
        shop.go.set()
        shop.finish()
    assert shop.began[3:] == ["third"]


def test_a_rate_lets_runs_start_as_its_period_passes():
    with open_shop(run_limits=["graph:batch=2/s"]) as shop:
        before = time.monotonic()
        for name in "abc":
            shop.start(name)
        shop.finish()
    assert shop.began[2] == "c" and shop.times[2] >= before + 1


def test_a_run_that_is_cancelled_in_the_queue_takes_no_slot():
    with open_shop(max_concurrent_runs=1) as shop:
        for name in ("held", "gone", "last"):
            shop.start(name)
        assert shop.http.post(shop.runs["gone"] + "/cancel").status_code == 204
        shop.go.set()
        shop.finish()
    assert shop.began == ["held", "last"]


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        (["batch=4"], "graph:ID=4"),
        (["graph:batch=0"], "not a limit"),
        (["caller:*=5/day"], "s, min or h"),
        (["graph:bacth=4"], "'batch'"),
        (["graph:batch=4", "graph:batch=5"], "contradicts"),
    ],
)
def test_a_wrong_limit_stops_the_start(limits, said):
    with pytest.raises(ValueError, match=said), open_shop(run_limits=limits):
        pass


def test_a_cron_gives_a_runner_no_higher_priority():
    cron = {"assistant_id": "batch", "schedule": "0 0 29 2 *", "metadata": {"queue_priority": "high"}}
    with open_shop() as shop:
        assert shop.http.post("/runs/crons", json=cron, headers={"who": "ana"}).status_code == 403
