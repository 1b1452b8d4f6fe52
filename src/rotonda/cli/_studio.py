"""`rotonda studio`, and the studio of `rotonda demo`."""

from __future__ import annotations

import socket
import sys
import tempfile
import threading
import time
import webbrowser
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from rotonda.cli._output import Refusal
from rotonda.cli._sources import explained, open_database

_HOST = "127.0.0.1"


@click.command()
@click.argument("db", metavar="[PATH_OR_URL]", required=False, envvar="ROTONDA_DB")
@click.option("--schema", metavar="NAME", help="The PostgreSQL schema that has the tables.")
@click.option("--port", type=click.IntRange(1, 65535), help="By default 2024, or any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def studio(db: str | None, schema: str | None, port: int | None, no_browser: bool) -> None:
    """Look into a SQLite file or a PostgreSQL database, in the browser.

    It changes nothing, and needs none of the graphs' code. To run, fork and approve, use `rotonda serve`,
    which has the same pages. An encrypted database needs ROTONDA_ENCRYPTION_KEY.
    """
    with open_database(db, schema) as saver:
        with explained(ValueError, TypeError):
            from rotonda.server import Settings, create_app
            from rotonda.server._face import from_environment

            app = create_app(db=saver, settings=Settings(**from_environment()))
        _show(app, port, not no_browser)


def show_demo(port: int | None) -> None:
    with explained(), tempfile.TemporaryDirectory(prefix="rotonda-demo-") as folder:
        from rotonda.server import create_app

        example, database = import_module("expense_approval.served"), Path(folder, "expenses.db")
        example.add_samples(database)
        _show(create_app({example.NAME: example.served_graph(database)}, db=database), port, True)


def _show(app: Any, port: int | None, browse: bool) -> None:
    from rotonda.server._face import listen

    port = _free_port(port)
    address = f"http://{_HOST}:{port}"
    click.echo(f"Studio: {address}/studio\nInbox:  {address}/inbox\nCtrl-C stops it.")
    if browse and sys.stdout.isatty():
        threading.Thread(target=_open_when_up, args=(port, f"{address}/studio"), daemon=True).start()
    with suppress(KeyboardInterrupt):
        listen(app, _HOST, port)


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [2024, 0]:
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise Refusal(f"Port {wanted} is not free. Stop what listens there, or give another --port.")


def _open_when_up(port: int, url: str) -> None:
    while True:
        with suppress(OSError), socket.create_connection((_HOST, port)):
            break
        time.sleep(0.05)
    webbrowser.open(url)
