"""`rotonda serve` and `rotonda keys`."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rotonda._base.optional import require
from rotonda.cli._sources import explained

if TYPE_CHECKING:
    from rotonda._sql import Database

db_option = click.option(
    "--db",
    default="rotonda.db",
    envvar="ROTONDA_DB",
    show_default=True,
    show_envvar=True,
    metavar="PATH_OR_URL",
    help="A SQLite file or a postgresql:// URL.",
)
schema_option = click.option("--schema", metavar="NAME", help="The PostgreSQL schema.")
graphs_argument = click.argument("targets", nargs=-1, metavar="[[ID=]MODULE:GRAPH]...")
config_option = click.option(
    "--config", type=click.Path(dir_okay=False), help="A langgraph.json. With no graph named, this folder's."
)
task_queue_option = click.option(
    "--task-queue", default="rotonda", show_default=True, help="The fleet's Temporal task queue."
)
limit_option = click.option(
    "--limit",
    "run_limits",
    multiple=True,
    metavar="RULE",
    help="Runs at a time or starts in a period, as in graph:batch=4 or 'caller:*=60/min'.",
)


@click.command()
@graphs_argument
@config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs keys.")
@click.option("--port", default=2024, show_default=True, type=click.IntRange(0, 65535))
@db_option
@schema_option
@click.option("--temporal", metavar="HOST:PORT", help="Leave the runs to a fleet's workers.")
@task_queue_option
@click.option("--reload", is_flag=True, help="Restart when a file changes. For development.")
@click.option("--auth", metavar="MODULE:NAME", help="An Auth, or a function: request -> Caller or None.")
@click.option("--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="A Host to answer to.")
@click.option(
    "--allow-origin", "allowed_origins", multiple=True, metavar="URL", help="A site whose pages may call."
)
@click.option(
    "--webhook-host", "webhook_hosts", multiple=True, metavar="HOST[:PORT]", help="Where webhooks may go."
)
@click.option("--question-webhook", metavar="URL", help="Gets each new, answered and expired question.")
@click.option("--public-url", metavar="URL", help="Where people reach this server, for links to its inbox.")
@click.option(
    "--runners-may-reroute", is_flag=True, help="Let runners use goto and as_node, and edit after approvals."
)
@click.option("--max-concurrent-runs", type=click.IntRange(1), help="Further runs wait.  [default: 1000]")
@limit_option
@click.option("--max-queued-runs", type=click.IntRange(1), help="Further runs get 429.  [default: 10000]")
@click.option("--max-body-bytes", type=click.IntRange(1), help="Larger requests get 413.  [default: 10 MiB]")
@click.option("--drain-seconds", type=float, help="How long a stop waits for running nodes.  [default: 25]")
@click.option("--access-log", is_flag=True, help="Log every request.")
def serve(
    targets: tuple[str, ...],
    config: str | None,
    host: str,
    port: int,
    db: str,
    schema: str | None,
    temporal: str | None,
    task_queue: str,
    reload: bool,
    auth: str | None,
    access_log: bool,
    **settings: Any,
) -> None:
    """Serve graphs over HTTP, to the LangGraph clients and anything else.

    Secrets come from the environment: ROTONDA_ADMIN_KEY, ROTONDA_ENCRYPTION_KEY and ROTONDA_WEBHOOK_SECRET.
    """
    if task_queue != "rotonda" and not temporal:
        raise click.UsageError("--task-queue is for a fleet, so it needs --temporal.")
    with explained():
        if reload:
            return _restart_on_change(Path(config or "langgraph.json").resolve().parent)
        from rotonda.server import Settings
        from rotonda.server._face import (
            ProjectError,
            Services,
            app_for,
            check_address,
            check_port,
            listen,
            load_object,
            load_project,
        )

    with explained(ProjectError):
        project = load_project(targets, config)
        if auth:
            check = load_object(auth, Path.cwd())
            settings["authenticate" if callable(check) else "auth"] = check
    if settings["question_webhook"] and not settings["public_url"] and host in ("127.0.0.1", "localhost"):
        settings["public_url"] = f"http://{host}:{port}{project.settings.get('mount_prefix') or ''}"
    for key in project.unsupported:
        click.echo(f"Warning: {key!r} in the config file is not supported, and has no effect.", err=True)
    with explained(ValueError, TypeError):
        chosen = Settings(
            **{**project.settings, **{name: value for name, value in settings.items() if value}}
        )
        dispatcher = _fleet_dispatcher(temporal, task_queue, db, settings) if temporal else None
        check_port(host, port)
        services = Services(project.graphs, db, chosen, schema=schema)
        check_address(services, host)
        app = app_for(services, dispatcher)
    click.echo(f"Serving {', '.join(project.graphs)}. {services.db.name} keeps the runs.", err=True)
    near = {"0.0.0.0": "localhost", "::": "localhost"}.get(host, f"[{host}]" if ":" in host else host)
    address = (chosen.public_url or f"http://{near}:{port}{chosen.mount_prefix or ''}").rstrip("/")
    for page in (page for page in ("studio", "inbox") if page not in chosen.disabled):
        click.echo(f"{page.title() + ':':<8}{address}/{page}", err=True)
    with explained(), suppress(KeyboardInterrupt):
        listen(app, host, port, access_log=access_log)
    return None


def _fleet_dispatcher(address: str, task_queue: str, db: str, settings: dict[str, Any]) -> Any:
    from rotonda.fleet._face import TemporalDispatcher, require_postgres

    require_postgres(db)
    if settings["max_concurrent_runs"] or settings["drain_seconds"] or settings["run_limits"]:
        raise ValueError(
            "With --temporal this process runs nothing. Give workers --slots, --limit and --drain-seconds."
        )
    return TemporalDispatcher(address, task_queue)


def _restart_on_change(folder: Path) -> None:
    watchfiles = require("watchfiles", "server", "--reload")
    arguments = [sys.executable, "-m", "rotonda", *(each for each in sys.argv[1:] if each != "--reload")]
    watchfiles.run_process(
        *{folder, Path.cwd()},
        target=subprocess.list2cmdline(arguments) if sys.platform == "win32" else shlex.join(arguments),
        target_type="command",
        watch_filter=watchfiles.PythonFilter(extra_extensions=("langgraph.json", ".env")),
    )


@click.group()
def keys() -> None:
    """Manage the API keys of a server. Once a database has one, every request needs one."""


@contextmanager
def _database(db: str, schema: str | None) -> Iterator[Database]:
    with explained(ValueError, TypeError):
        from rotonda.server._face import database_of, open_at

        with open_at(db, schema) as saver:
            yield database_of(saver)


@keys.command()
@click.argument("identity")
@click.option(
    "--role",
    type=click.Choice(["viewer", "approver", "runner", "admin"]),
    default="runner",
    show_default=True,
)
@db_option
@schema_option
def create(identity: str, role: Any, db: str, schema: str | None) -> None:
    """Print a new key for IDENTITY. It cannot be shown again."""
    with _database(db, schema) as database:
        from rotonda.server import Caller
        from rotonda.server._face import create_key

        if not identity.isprintable():
            raise ValueError("An identity has only printable characters.")
        click.echo(create_key(database, Caller(identity, role)))


@keys.command("list")
@db_option
@schema_option
def list_keys(db: str, schema: str | None) -> None:
    """Show each key's id, role, date and identity."""
    with _database(db, schema) as database:
        from rotonda.server._face import stored_keys

        for key in stored_keys(database.query):
            made = datetime.fromtimestamp(key.created_at, timezone.utc)
            click.echo(
                f"{key.key_id}  {'revoked' if key.revoked_at else key.role:8}  {made:%Y-%m-%d}  {key.identity}"
            )


@keys.command()
@click.argument("key_id")
@db_option
@schema_option
def revoke(key_id: str, db: str, schema: str | None) -> None:
    """Make a key useless. A running server notices within a second."""
    with _database(db, schema) as database:
        from rotonda.server._face import revoke_key

        if not revoke_key(database, key_id):
            raise ValueError(f"There is no key with the id {key_id!r}. `rotonda keys list` shows the ids.")
