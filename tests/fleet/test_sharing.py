"""Fair turns, priorities and limits across workers."""

from datetime import datetime

from support.serving import until
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest


def began(fleet, thread, node="check"):
    return [float(at) for name, _, at in fleet.timed_calls(thread) if name == node]


def backlog(fleet):
    request = DescribeTaskQueueRequest(
        namespace="default",
        task_queue=TaskQueue(name=fleet.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    described = fleet.ask_temporal(lambda client: client.workflow_service.describe_task_queue(request))
    return described.stats.approximate_backlog_count


def test_answers_and_other_graphs_pass_a_batch(fleet, tmp_path):
    with fleet.another(tmp_path, "fair") as own:
        worker, server = own.worker("--slots", "1"), own.server()
        worker.ready()
        server.run("asked", "expense", "/wait", input={"amount": 1})
        batch = [f"batch{number}" for number in range(8)]
        started = [server.run(name, "steps", input={"gate": "open"}).json() for name in batch]
        until(lambda: backlog(own) == 7)
        started.append(
            server.run("low", "nested", input={"amount": 1}, metadata={"queue_priority": "low"}).json()
        )
        started.append(server.run("other", "expense", input={"amount": 1}).json())
        started.append(server.run("asked", "expense", command={"resume": "yes"}).json())
        until(lambda: backlog(own) == 10)
        (tmp_path / "open").touch()
        for run in started:
            server.join(run)
        times = {name: began(own, name)[0] for name in (*batch, "low", "other")}
        times["answer"] = began(own, "asked", "pay")[0]
    order = sorted(times, key=times.get)
    assert order[1] == "answer" and "other" in order[2:4] and order[-1] == "low", order


def test_limits_hold_across_workers(fleet, tmp_path):
    limits = "--limit", "graph:steps=1", "--limit", "graph:expense=2/s"
    with fleet.another(tmp_path, "limited") as own:
        workers, server = [own.worker(*limits), own.worker(*limits)], own.server()
        for worker in workers:
            worker.ready()
        gated = [server.run(name, "steps", input={"gate": "open"}).json() for name in "abc"]
        paced = [server.run(name, "expense", input={"amount": 1}).json() for name in "xyz"]
        for run in paced:
            server.join(run)
        [first] = until(lambda: [name for name in "abc" if own.nodes(name)])
        (tmp_path / "open").touch()
        until(lambda: all("pay" in own.nodes(run["thread_id"]) for run in gated), 20)  # by a nudge
        spans = sorted((began(own, name)[0], began(own, name, "pay")[0]) for name in "abc")
        assert spans[0][0] == began(own, first)[0] and spans[0][1] < spans[1][0] and spans[1][1] < spans[2][0]
        accepted = datetime.fromisoformat(paced[0]["created_at"]).timestamp()
        assert max(began(own, name)[0] for name in "xyz") >= accepted + 1
