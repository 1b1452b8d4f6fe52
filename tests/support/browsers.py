"""Chromium under Playwright, and a server with the studio's sample graphs and a key for each role."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from support.servers import find_program
from support.serving import Served

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.server import Caller
from rotonda.server._auth.keys import create_key
from rotonda.server._data.storage import database_of

ROOT = Path(__file__).parents[2]
GRAPHS = ("expense_approval", "chat", "research", "asking", "mailer", "markup", "large", "fanned", "frugal")
DEBUGGED = ("claims", "handing", "brittle", "racing", "assistant")
ROLES = {"dev": "admin", "finance": "approver", "audit": "approver", "guest": "viewer", "bot": "runner"}


@contextmanager
def chromium():
    program = os.environ.get("CHROMIUM") or find_program("chromium")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=quiet) as browser,
    ):
        yield browser


class Command(Served):
    """A `rotonda` command that serves on `--port`."""

    def __init__(self, folder, *arguments):
        super().__init__(
            folder, env={"PYTHONPATH": os.pathsep.join(str(ROOT / at) for at in ("tests", "examples"))}
        )
        self.command = [sys.executable, "-m", "rotonda", *arguments, "--port", self.url.rpartition(":")[2]]


def studio_server(folder):
    with SqliteSaver(folder / "runs.db") as saver:
        database = database_of(saver)
        keys = {name: create_key(database, Caller(name, role)) for name, role in ROLES.items()}
    graphs = [f"{name}=support.studio_graphs:{name}" for name in GRAPHS]
    graphs += [f"{name}=support.form_graphs:{name}" for name in ("ordering", "polling")]
    graphs += [f"{name}=support.debugger_graphs:{name}" for name in DEBUGGED]
    server = Command(folder, "serve", "--db", "runs.db", *graphs)
    server.keys = keys
    server.http.headers["X-Api-Key"] = keys["dev"]
    return server
