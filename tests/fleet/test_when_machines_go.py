import asyncio
import runpy
import signal

from support.fleets import PROJECT, events_of, start_gated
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


def test_a_frozen_worker_loses_its_run_and_can_write_no_more(fleet, server, thread):
    for worker in fleet.alive():
        worker.ready()
    run = start_gated(fleet, thread)
    frozen = fleet.with_pid(fleet.calls(thread)[-1][1])
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        for number in range(12):  # other work uses up the polls that it has open
            server.run(f"{thread}-{number}", "steps", input={})
        until(lambda: fleet.nodes(thread).count("gated") == 2, 60)
        (fleet.folder / thread).touch()
        assert server.join(run)["log"] == ["check", "gated", "pay"]
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    fleet.worker()
    assert frozen.stop(signal.SIGTERM) == 0
    assert fleet.nodes(thread) == ["check", "gated", "gated", "pay"]
    assert server.state(thread)["values"]["log"] == ["check", "gated", "pay"]
