"""A worker that Temporal has not heard from keeps its work for as long as it lives."""

import time

import psutil
import pytest
from support.fleets import schedule_of, start_gated
from support.serving import until


@pytest.fixture(scope="module")
def gpu(fleet):
    worker = fleet.worker("--queue", "gpu").ready()
    yield worker
    worker.stop()


@pytest.fixture
def neighbours(fleet, gpu, thread):
    """Runs that are now in a node, at least one on each worker."""
    runs, workers = [start_gated(fleet, thread, "placed_steps")], {each.ready().pid for each in fleet.alive()}
    while workers - {fleet.calls(run["thread_id"])[-1][1] for run in runs}:
        runs.append(start_gated(fleet, f"{thread}-{len(runs)}"))
    return runs


def was_offered_again(fleet, run):
    async def attempts(client):
        history = await client.get_workflow_handle(f"rotonda/run/{run['run_id']}").fetch_history()
        return [event.activity_task_started_event_attributes.attempt for event in history.events]

    return max(fleet.ask_temporal(attempts)) > 1


def was_heard_of(fleet, run, since):
    name = f"rotonda/run/{run['run_id']}"
    found = fleet.ask_temporal(lambda client: client.get_workflow_handle(name).describe()).raw_description
    return any(activity.last_heartbeat_time.seconds > since for activity in found.pending_activities)


def check_each_node_ran_once(fleet, runs):
    for run in runs:
        (fleet.folder / run["thread_id"]).touch()
    for run in runs:
        assert fleet.servers[0].join(run)["log"] == fleet.nodes(run["thread_id"])


def test_a_node_that_keeps_the_gil_runs_once_and_so_do_its_neighbours(fleet, server, thread, neighbours):
    placed = server.run(f"{thread}-placed", "placed_hogging", input={"seconds": 12}).json()
    until(lambda: fleet.nodes(placed["thread_id"]))
    plain = server.run(f"{thread}-plain", "hogging", input={"seconds": 12}).json()
    server.join(plain)
    assert was_offered_again(fleet, plain)
    check_each_node_ran_once(fleet, [placed, plain, *neighbours])


def test_an_outage_of_temporal_restarts_no_node_and_loses_nothing_accepted(fleet, server, thread, neighbours):
    asked = {f"{thread}-{graph}": graph for graph in ("expense", "asking")}  # the second asks on a queue
    for name, graph in asked.items():
        server.run(name, graph, "/wait", input={"amount": 1, "deadline": 13})
    fleet.temporal.stop(crash=True)
    back_at = time.monotonic() + 14  # by then its SDK has timed the activities out too
    try:
        answers = [server.run(*each, command={"resume": "in time"}).json() for each in asked.items()]
        late = server.run(f"{thread}-late", "steps", input={}, after_seconds=1).json()
        cron = server.post("/runs/crons", assistant_id="steps", input={}, schedule="0 0 29 2 *").json()
        time.sleep(max(0, back_at - time.monotonic()))
    finally:
        fleet.temporal.start()
    since = time.time() + 2  # a heartbeat may get in before Temporal has looked at its timers
    for run in neighbours:
        until(lambda run=run: was_offered_again(fleet, run) or was_heard_of(fleet, run, since), 60)
    check_each_node_ran_once(fleet, [late, *neighbours])
    assert [server.join(run)["decision"] for run in answers] == [
        "in time"
    ] * 2  # they began after the deadline
    until(lambda: schedule_of(fleet, cron))


def test_a_workers_pulse_is_replaced_if_it_ends_and_ends_with_its_worker(fleet):
    worker = fleet.worker("--queue", "unused").ready()
    [first] = until(psutil.Process(worker.pid).children)
    first.kill()
    [second] = until(lambda: {*psutil.Process(worker.pid).children()} - {first})
    worker.stop()

    def has_ended():
        try:
            return second.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_ended)
