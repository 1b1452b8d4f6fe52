import json
from itertools import islice

from support.fleets import events_of, start_gated
from support.serving import rotonda, until

from rotonda.checkpoint.postgres import PostgresSaver


def status(server, run):
    return server.http.get(f"/threads/{run['thread_id']}/runs/{run['run_id']}").json()["status"]


def test_an_approval_is_asked_through_one_server_and_answered_through_another(
    fleet, server, other_server, thread
):
    host, delivered = fleet.hook
    run = server.run(thread, "expense", input={"amount": 9000}, webhook=f"http://{host}/{thread}").json()
    [pause] = server.join(run)["__interrupt__"]
    answered = other_server.post(f"/approvals/{thread}/{pause['id']}?wait=true", answer="yes")
    assert answered.json()["status"] == "success"
    assert server.state(thread)["values"] == {
        "amount": 9000,
        "decision": "yes",
        "log": ["check", "ask", "pay"],
    }
    assert {pid for _, pid in fleet.calls(thread)} <= {worker.pid for worker in fleet.workers}
    until(lambda: [path for path, _, _ in delivered].count(f"/{thread}") == 2)


def test_a_pause_leaves_no_workflow_open_and_only_ids_reach_temporal(fleet, server, thread):
    run = server.run(thread, "expense", input={"amount": 1, "decision": "private words"}).json()

    async def history(client):
        workflow = client.get_workflow_handle(f"rotonda/run/{run['run_id']}")
        await workflow.result()
        return b"".join(event.SerializeToString() for event in (await workflow.fetch_history()).events)

    stored = fleet.ask_temporal(history)
    assert server.state(thread)["next"] == ["ask"]
    assert run["run_id"].encode() in stored
    assert b"private words" not in stored


def test_a_node_is_retried_by_its_own_policy_alone(fleet, server, thread):
    run = server.run(thread, "flaky", input={}).json()
    name, error, _ = [*events_of(server, run)][-1]
    assert (name, error["error"]) == ("error", "ConnectionError")
    fleet.ask_temporal(lambda client: client.get_workflow_handle(f"rotonda/run/{run['run_id']}").result())
    assert fleet.nodes(thread) == ["post", "post"]


def test_a_deadline_is_a_timer(server, thread):
    server.run(thread, "expense", input={"amount": 1, "deadline": 0.5})
    until(lambda: server.state(thread)["values"].get("log") == ["check", "ask", "pay"])
    assert server.state(thread)["values"]["decision"] == "expired"


def test_a_threads_runs_go_in_the_order_of_arrival(fleet, server, other_server, thread):
    start_gated(fleet, thread)
    for number, through in enumerate([other_server, server, other_server]):
        last = through.run(thread, "steps", input={"log": [str(number)]}).json()
    assert other_server.run(thread, "steps", input={}, multitask_strategy="reject").status_code == 409
    (fleet.folder / thread).touch()
    once = ["check", "gated", "pay"]
    assert server.join(last)["log"] == [*once, "0", *once, "1", *once, "2", *once]


def test_a_cancel_reaches_the_worker_from_any_server(fleet, other_server, thread):
    run = start_gated(fleet, thread)
    other_server.post(f"/threads/{thread}/runs/{run['run_id']}/cancel?wait=true")
    assert (status(other_server, run), other_server.state(thread)["next"]) == ("interrupted", ["gated"])
    with PostgresSaver(fleet.db) as saver:  # or `rotonda recover` would go on with it
        assert thread not in [each.thread_id for each in saver.threads(status="running")]


def test_cancelling_a_runs_workflow_cancels_the_run(fleet, server, thread):
    run = start_gated(fleet, thread)
    fleet.ask_temporal(lambda client: client.get_workflow_handle(f"rotonda/run/{run['run_id']}").cancel())
    until(lambda: status(server, run) == "interrupted")


def test_a_rollback_removes_what_a_worker_has_written(fleet, other_server, thread):
    start_gated(fleet, thread)
    result = other_server.run(thread, "steps", "/wait", input={}, multitask_strategy="rollback")
    assert result.json() == {"log": ["check", "gated", "pay"]}


def test_a_live_stream_resumes_on_another_server_in_order(fleet, server, other_server, thread):
    run = server.run(thread, "steps", input={"gate": thread, "tokens": 200}, stream_mode="custom").json()
    head = [*islice(events_of(server, run), 50)]
    assert status(server, run) == "running"
    (fleet.folder / thread).touch()
    tail = [*events_of(other_server, run, after=head[-1][2])]
    assert [data for _, data, _ in [*head, *tail][1:]] == [*range(200)]
    assert next(events_of(server, run, after="nonsense"))[:2] == ("gap", {"reason": "unknown_id"})


def test_the_command_line_reads_what_the_fleet_wrote(fleet, server, thread):
    server.run(thread, "steps", "/wait", input={})
    shown = rotonda("show", thread, "--db", fleet.db, "--json", cwd=fleet.folder)
    assert "gated" in json.dumps(json.loads(shown.stdout))


def test_a_fleet_refuses_sqlite(fleet, tmp_path):
    refused = rotonda("worker", "--temporal", fleet.temporal.address, "--db", "runs.db", cwd=tmp_path)
    assert (refused.returncode, "one PostgreSQL database" in refused.stderr) == (2, True)
