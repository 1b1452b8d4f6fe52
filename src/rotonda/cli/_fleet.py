"""`rotonda worker` and `rotonda fleet`."""

from __future__ import annotations

import asyncio
import gc
import logging
import math
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from rotonda.cli._output import Refusal
from rotonda.cli._serve import config_option, graphs_argument, limit_option, schema_option, task_queue_option
from rotonda.cli._sources import explained


@click.command()
@graphs_argument
@config_option
@click.option("--temporal", required=True, envvar="TEMPORAL_ADDRESS", show_envvar=True, metavar="HOST:PORT")
@click.option("--db", required=True, envvar="ROTONDA_DB", show_envvar=True, metavar="URL", help="PostgreSQL.")
@schema_option
@task_queue_option
@click.option("--queue", metavar="NAME", help="Run only the nodes that were added with this queue=.")
@click.option(
    "--slots", default=100, show_default=True, type=click.IntRange(1), help="Runs or nodes at a time."
)
@limit_option
@click.option(
    "--drain-seconds", default=25.0, show_default=True, help="How long a stop waits for running nodes."
)
@click.option("--metrics", metavar="IP:PORT", help="Serve Temporal's metrics of this worker to Prometheus.")
def worker(
    targets: tuple[str, ...],
    config: str | None,
    temporal: str,
    db: str,
    schema: str | None,
    task_queue: str,
    queue: str | None,
    slots: int,
    run_limits: tuple[str, ...],
    drain_seconds: float,
    metrics: str | None,
) -> None:
    """Run graphs for a fleet, from a Temporal task queue.

    Temporal's namespace, TLS and API key come from its TEMPORAL_* variables or its config file.
    """
    with explained():
        from rotonda.fleet._face import WorkerError, export_metrics, require_postgres, work
        from rotonda.server import Settings
        from rotonda.server._face import ProjectError, Services, beside_a_worker, load_project

    with explained(ValueError):
        require_postgres(db)
    if metrics:
        try:
            export_metrics(metrics)
        except ValueError as error:
            raise click.BadParameter(
                f"{error}. Give a free address, such as 0.0.0.0:9464.", param_hint="--metrics"
            ) from None
    with explained(ProjectError):
        project = load_project(targets, config)
    with explained(ValueError, TypeError):
        own: dict[str, Any] = {
            "max_concurrent_runs": slots,
            "run_limits": run_limits,
            "drain_seconds": drain_seconds,
        }
        services = Services(project.graphs, db, Settings(**project.settings, **own), schema=schema)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("rotonda.server").setLevel(logging.INFO)

    async def until_stopped() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await work(services, db, schema, temporal, task_queue, queue, stop, beside_a_worker)

    gc.freeze()  # or every full collection would walk all that was imported
    with explained(WorkerError):
        asyncio.run(until_stopped())
    services.close()


@click.command()
@graphs_argument
@config_option
@click.option("--port", default=2024, show_default=True, type=click.IntRange(1, 65535), help="The server's.")
@click.option("--workers", default=2, show_default=True, type=click.IntRange(1, 16))
@click.option(
    "--queue", "queues", multiple=True, metavar="NAME", help="Add a worker for nodes with this queue=."
)
def fleet(
    targets: tuple[str, ...], config: str | None, port: int, workers: int, queues: tuple[str, ...]
) -> None:
    """Start PostgreSQL, Temporal, a server and workers on this machine, to try a fleet.

    Ctrl-C stops them all, and deletes their data.
    """
    if sys.platform == "win32":
        raise Refusal("A local fleet needs Linux or macOS. On Windows, use WSL.")
    with explained():
        from rotonda.fleet._face import FleetError, local_fleet

    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    project = [*targets, *(["--config", config] if config else [])]
    with (
        explained(FleetError),
        suppress(KeyboardInterrupt),
        local_fleet(project, port, [*[None] * workers, *queues]) as parts,
    ):
        click.echo(f"Server      {parts.url}\nTemporal    {parts.temporal} (its pages: {parts.temporal_ui})")
        click.echo(f"PostgreSQL  {parts.db}")
        if parts.made_up_key:
            click.echo(f"To read it  export ROTONDA_ENCRYPTION_KEY={parts.made_up_key}")
        for name in [name for name in parts.processes if name.startswith("Worker")]:
            click.echo(f"{name:12}process {parts.processes.pop(name).pid}")  # the fleet outlives a killed one
        parts.wait_until(lambda: False, math.inf)
