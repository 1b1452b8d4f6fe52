"""A whole fleet on this machine, to try."""

from __future__ import annotations

import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any

from rotonda._base.optional import require

_HOST = "127.0.0.1"
_START_SECONDS = 60
_STOP_SECONDS = 30


class FleetError(RuntimeError):
    """A part of the local fleet is missing, or has stopped."""


@dataclass
class LocalFleet:
    folder: Path
    stack: ExitStack
    url: str = ""
    db: str = ""
    temporal: str = ""
    temporal_ui: str = ""
    made_up_key: str = ""
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def launch(self, name: str, command: Sequence[object], *, quiet: bool = False, **options: Any) -> None:
        """In a session of its own, so that Ctrl-C stops the parts in order: the last started goes first."""
        if quiet:
            options["stdout"] = options["stderr"] = self.stack.enter_context(self._log(name).open("wb"))
        process = self.processes[name] = subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, start_new_session=True, **options
        )
        self.stack.callback(_stop, process)

    def wait_until(self, is_ready: Callable[[], bool], seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not is_ready():
            for name, process in self.processes.items():
                if process.poll() is not None:
                    said = self._log(name).read_text(errors="replace") if self._log(name).exists() else ""
                    raise FleetError(
                        f"{name} ended with status {process.returncode}.\n{said[-2000:]}".strip()
                    )
            if time.monotonic() > deadline:
                raise FleetError(f"{[*self.processes][-1]} did not start within {seconds:g} s.")
            time.sleep(0.1)

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"


@contextmanager
def local_fleet(project: Sequence[str], port: int, queues: Sequence[str | None]) -> Iterator[LocalFleet]:
    """`project` is the arguments that name the graphs, and each of `queues` gets a worker. No data is kept."""
    initdb, temporal = _find("initdb").resolve(), _find("temporal")
    if _listens(port):
        raise FleetError(f"Port {port} is in use. Choose another with --port.")
    with ExitStack() as stack:
        fleet = LocalFleet(Path(stack.enter_context(TemporaryDirectory(prefix="rotonda-fleet-"))), stack)
        _start_postgres(fleet, initdb)
        _start_temporal(fleet, temporal)
        # Settings for another Temporal, such as its API key, do not apply to this one.
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
        env.update(ROTONDA_DB=fleet.db, TEMPORAL_CONFIG_FILE=os.devnull)
        if not env.get("ROTONDA_ENCRYPTION_KEY"):  # without one, credentials cannot reach the workers
            env["ROTONDA_ENCRYPTION_KEY"] = fleet.made_up_key = token_hex(16)
        rotonda, shared = [sys.executable, "-m", "rotonda"], [*project, "--temporal", fleet.temporal]
        fleet.launch("The server", [*rotonda, "serve", *shared, "--port", port], env=env)
        fleet.wait_until(lambda: _listens(port))
        for number, queue in enumerate(queues, 1):
            placed = ["--queue", queue] if queue else []
            fleet.launch(f"Worker {number}", [*rotonda, "worker", *shared, *placed], env=env)
        fleet.url = f"http://{_HOST}:{port}"
        yield fleet


def _start_postgres(fleet: LocalFleet, initdb: Path) -> None:
    psycopg = require("psycopg", "fleet", "A fleet")
    options: dict[str, Any] = {"cwd": fleet.folder}
    password, port, secret = token_hex(16), _free_port(), fleet.folder / "password"
    secret.write_text(password)
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        import pwd

        nobody = pwd.getpwnam("nobody")
        options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
        for path in (fleet.folder, secret):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    settings = ["-U", "rotonda", "-A", "scram-sha-256", "--pwfile", secret.name, "-E", "UTF8", "--no-locale"]
    made = subprocess.run(
        [initdb, "-D", "data", "--no-sync", *settings], capture_output=True, text=True, **options
    )
    if made.returncode:
        raise FleetError(f"initdb failed: {made.stderr}")
    command = [initdb.with_name("postgres"), "-D", "data", "-h", _HOST, "-p", port, "-k", "", "-N", 500]
    fleet.launch("PostgreSQL", command, quiet=True, **options)
    fleet.db = f"postgresql://rotonda:{password}@{_HOST}:{port}/postgres"

    def answers() -> bool:
        try:
            psycopg.connect(fleet.db).close()
        except psycopg.OperationalError:
            return False
        return True

    fleet.wait_until(answers)


def _start_temporal(fleet: LocalFleet, program: Path) -> None:
    port, ui_port = _free_port(), _free_port()
    command = [program, "server", "start-dev", "--ip", _HOST, "--port", port, "--ui-port", ui_port]
    command += ["--dynamic-config-value", "matching.enableFairness=true"]
    fleet.launch("Temporal", command, quiet=True)
    fleet.wait_until(lambda: _listens(port))
    fleet.temporal, fleet.temporal_ui = f"{_HOST}:{port}", f"http://{_HOST}:{ui_port}"


def _find(program: str) -> Path:
    places = [os.environ.get("PG_BIN"), os.environ.get("PATH")]
    places += sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)  # Debian keeps it off the path
    if found := shutil.which(program, path=os.pathsep.join(filter(None, places))):
        return Path(found)
    raise FleetError(
        f"A local fleet needs the program {program!r} on the path. "
        "One way to get both: conda install -c conda-forge postgresql temporalio-cli"
    )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(_STOP_SECONDS)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        process.kill()
        process.wait()
