"""The sample of a fleet's database: rows in each of its tables, and a run that lost all its workers."""

import psycopg
from support.fleets import schedule_of
from support.serving import until

CALL = {"key": "purchase", "thread_id": "paused"}


def count(fleet, rows):
    with psycopg.connect(fleet.db) as database:
        return database.execute(f"SELECT count(*) FROM rotonda_fleet_{rows}").fetchone()[0]


def start_call(client, call, task_queue):
    """What `run_graph` does in a user's workflow."""
    name = f"{task_queue}/call/{call['key']}"
    return client.start_workflow("rotonda.call", call, id=name, task_queue=task_queue)


def fill(fleet):
    worker, gpu, server = fleet.worker(), fleet.worker("--queue", "gpu"), fleet.server()
    cron = server.post("/runs/crons", assistant_id="steps", input={}, schedule="0 0 29 2 *").json()
    until(lambda: schedule_of(fleet, cron) and count(fleet, "schedules"))

    call = {**CALL, "body": {"assistant_id": "expense", "input": {"amount": 9000}}}
    fleet.ask_temporal(lambda client: start_call(client, call, fleet.task_queue))
    until(lambda: count(fleet, "callers") and server.state("paused").get("interrupts"))

    server.run("cut-off", "sampled", input={}, stream_mode="updates")
    until(lambda: fleet.nodes("cut-off").count("gated") == 2)
    worker.stop()
    (fleet.folder / "a").touch()  # so that one call has a reply that its run has not seen
    until(lambda: count(fleet, "nodes WHERE reply IS NOT NULL"))
    gpu.stop()
