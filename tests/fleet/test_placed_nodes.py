import signal
from collections import Counter

import pytest
from support.fleets import events_of, start_gated
from support.serving import until

from rotonda.graph import StateGraph

SLOTS = 3


@pytest.fixture(scope="module")
def gpu(fleet):
    worker = fleet.worker("--queue", "gpu", "--slots", str(SLOTS))
    yield worker
    worker.stop()


def test_without_a_fleet_a_node_with_a_queue_runs_here():
    builder = StateGraph(dict).add_node("a", lambda state: {"ran": True}, queue="gpu").set_entry_point("a")
    assert builder.compile().invoke({}) == {"ran": True}
    with pytest.raises(ValueError, match="The queue of 'b' must be a name"):
        StateGraph(dict).add_node("b", print, queue="")


def test_placed_nodes_pause_fan_out_and_retry_on_their_own_workers(fleet, gpu, server, thread):
    paused = server.run(thread, "placed", "/wait", input={"amount": 12}).json()
    assert paused["__interrupt__"][0]["value"] == {"amount": 12}
    done = server.run(thread, "placed", "/wait", command={"resume": "yes"}, context={"style": "ink"}).json()
    assert (done["decision"], done["log"]) == ("yes", ["ask", *(f"ink {part}" for part in range(12))])
    assert fleet.calls(thread) == [("ask", gpu.pid), *[("render", gpu.pid)] * 13]


def test_a_wide_fan_out_fills_all_slots_with_few_workflows_and_outlasts_a_worker(fleet, gpu, server, thread):
    leaving = fleet.worker("--queue", "gpu", "--slots", "2", "--drain-seconds", "0.1")
    run = server.run(thread, "scattered", input={"amount": 100, "gate": thread}).json()
    until(lambda: len(fleet.calls(thread)) == SLOTS + 2, 60)
    assert leaving.stop(signal.SIGTERM) == 0
    (fleet.folder / thread).touch()
    assert server.join(run)["log"] == ["gated"] * 100
    assert Counter(pid for _, pid in fleet.calls(thread)) == {gpu.pid: 100, leaving.pid: 2}

    async def sizes(client):
        own = await client.get_workflow_handle(f"rotonda/run/{run['run_id']}").describe()
        carriers = await client.count_workflows(f"WorkflowId STARTS_WITH 'rotonda/nodes/{run['run_id']}'")
        return own.history_length, carriers.count

    events, workflows = fleet.ask_temporal(sizes)
    assert events < 30
    assert SLOTS <= workflows < 50


def test_their_events_and_tokens_reach_the_runs_stream(gpu, server, thread):
    modes = ["custom", "messages-tuple"]
    run = server.run(thread, "placed_steps", input={"tokens": 20}, stream_mode=modes).json()
    events = [*events_of(server, run)]
    assert [data for name, data, _ in events if name == "custom"] == [*range(20)]
    tokens = [
        (data[0]["content"], data[1]["langgraph_node"]) for name, data, _ in events if name == "messages"
    ]
    assert tokens == [("buenos", "reply"), (" ", "reply"), ("días", "reply")]


def test_a_placed_node_goes_on_while_its_run_changes_workers(fleet, gpu, server, thread):
    run = start_gated(fleet, thread, "placed_steps")
    fleet.with_pid(fleet.calls(thread)[0][1]).stop()
    fleet.worker()
    (fleet.folder / thread).touch()
    assert server.join(run)["log"] == fleet.nodes(thread) == ["check", "gated"]
    assert ("gap", {"reason": "worker_lost"}) in [event[:2] for event in events_of(server, run)]


@pytest.mark.parametrize("graph", ["failing", "placed_failing"])
@pytest.mark.parametrize(
    "error", ["StorageError", "LeaseLostError", "Panic", "KeyboardInterrupt", "SystemExit", "GraphDrained"]
)
def test_whatever_a_node_raises_fails_its_run_once(fleet, gpu, server, thread, graph, error):
    alive = fleet.alive()
    assert error in str(server.run(thread, graph, "/wait", input={"decision": error}).json()["__error__"])
    assert (fleet.nodes(thread), fleet.alive()) == (["fail"], alive)
