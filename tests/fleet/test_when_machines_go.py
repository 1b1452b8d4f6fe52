import asyncio
import runpy
import signal

from support.chaos import approvals_under_chaos
from support.fleets import PROJECT, events_of, schedule_of, start_gated
from support.serving import until

from rotonda.checkpoint.postgres import PostgresSaver


def test_a_rolling_deploy_hands_runs_over_and_keeps_new_threads_from_old_code(
    fleet, server, thread, monkeypatch
):
    run = start_gated(fleet, thread)
    leaving = fleet.with_pid(fleet.calls(thread)[-1][1])
    leaving.process.send_signal(signal.SIGTERM)
    until(lambda: "Stopping" in leaving.log)
    (fleet.folder / thread).touch()
    assert server.join(run)["log"] == fleet.nodes(thread) == ["check", "gated", "pay"]
    assert fleet.calls(thread)[-1][1] != leaving.pid
    assert leaving.process.wait(30) == 0
    assert [name for name, _, _ in events_of(server, run)].count("gap") == 0

    [old], waiting = fleet.alive(), []
    monkeypatch.setenv("FLEET_FOLDER", str(fleet.folder))
    monkeypatch.setenv("FLEET_VERSION", "2")
    newer = runpy.run_path(PROJECT / "fleet_graphs.py")
    for name in ("versioned", "nested"):  # the second has no version, and the first as its subgraph
        with PostgresSaver(fleet.db) as saver:
            graph = newer[name].copy({"checkpointer": saver, "name": name})
            asyncio.run(graph.ainvoke({"amount": 1}, {"configurable": {"thread_id": f"{thread}-{name}"}}))
        waiting.append(server.run(f"{thread}-{name}", name, command={"resume": "yes"}).json())
    until(lambda: all(f"Run {run['run_id']} is left to another worker" in old.log for run in waiting))
    new = fleet.worker(FLEET_VERSION="2")
    for run in waiting:
        assert server.join(run)["decision"] == "yes"
        assert fleet.calls(run["thread_id"])[1:] == [("ask", new.pid), ("pay", new.pid)]


def test_a_node_that_outlasts_the_drain_runs_again_elsewhere(fleet, server, thread):
    run = start_gated(fleet, thread)
    leaving = fleet.with_pid(fleet.calls(thread)[-1][1])
    fleet.worker()
    assert leaving.stop(signal.SIGTERM) == 0
    (fleet.folder / thread).touch()
    assert server.join(run)["log"] == ["check", "gated", "pay"]
    assert fleet.nodes(thread) == ["check", "gated", "gated", "pay"]


def test_what_is_accepted_while_temporal_is_down_reaches_it_once_it_is_back(fleet, server, thread):
    fleet.temporal.stop(crash=True)
    try:
        run = server.run(thread, "steps", input={}).json()
        cron = server.post("/runs/crons", assistant_id="steps", input={}, schedule="0 0 29 2 *").json()
    finally:
        fleet.temporal.start()
    assert server.join(run)["log"] == ["check", "gated", "pay"]
    until(lambda: schedule_of(fleet, cron))


def test_every_approval_ends_right_under_chaos(fleet):
    approvals_under_chaos(fleet, count=30, at_once=12)
