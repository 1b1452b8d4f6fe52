"""A real fleet on free loopback ports: Temporal, PostgreSQL, servers and workers, each a process."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from support.servers import Server, find_program, postgres_server, running
from support.serving import Served, until
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

PROJECT = Path(__file__).parents[1] / "fleet" / "project"
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")},
    "TEMPORAL_CONFIG_FILE": os.devnull,
}


class Temporal(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.identity = {}  # root may run it
        self.address = f"127.0.0.1:{self.port}"
        self.command = [find_program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        self.command += ["--port", str(self.port), "--db-filename", "temporal.db"]
        self.command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"]
        self.command += ["--namespace", "other", "--dynamic-config-value", "matching.enableFairness=true"]
        for side in ("Read", "Write"):  # on one machine, more partitions only forward to each other
            self.command += ["--dynamic-config-value", f"matching.numTaskqueue{side}Partitions=1"]

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Worker:
    def __init__(self, log, command, env):
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, cwd=log.parent, env=env, stdout=output, stderr=output)
        self.pid = self.process.pid

    @property
    def log(self):
        return self._log.read_text()

    def ready(self):
        def says_so():
            assert self.process.poll() is None, self.log
            return "from the task queue" in self.log

        until(says_so, 60)
        return self

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(40)


class Cluster:
    """The servers and workers of one task queue and one database."""

    def __init__(self, folder, temporal, db, stack, task_queue="rotonda", config=PROJECT / "langgraph.json"):
        self.folder, self.temporal, self.db, self.task_queue = folder, temporal, db, task_queue
        self.flags = ["--temporal", temporal.address, "--task-queue", task_queue, "--config", str(config)]
        self.env = {**ENVIRONMENT, "FLEET_FOLDER": str(folder)}
        self.workers, self.servers, self._stack = [], [], stack

    def worker(self, *flags, **env):
        command = [sys.executable, "-m", "rotonda", "worker", "--db", self.db, *self.flags]
        command += ["--drain-seconds", "3", *flags]
        worker = Worker(self.folder / f"worker-{len(self.workers)}.log", command, {**self.env, **env})
        self._stack.callback(worker.stop)
        self.workers.append(worker)
        return worker

    def server(self, *flags, **env):
        (folder := self.folder / f"server-{len(self.servers)}").mkdir()
        server = Served(folder, *self.flags, *flags, db=self.db)
        server.env = {**self.env, **env}
        self.servers.append(self._stack.enter_context(server))
        return server

    @contextmanager
    def another(self, folder, name):
        """A fleet with a database and a task queue of this name, on the same PostgreSQL and Temporal."""
        with psycopg.connect(self.db, autocommit=True) as database:
            database.execute(f"CREATE DATABASE {name}")
        with ExitStack() as stack:
            yield Cluster(
                folder, self.temporal, f"{self.db.rpartition('/')[0]}/{name}", stack, task_queue=name
            )

    def ask_temporal(self, ask, **options):
        """What `await ask(client)` gives."""

        async def main():
            return await ask(await Client.connect(self.temporal.address, **options))

        return asyncio.run(main())

    def alive(self):
        return [worker for worker in self.workers if worker.process.poll() is None]

    def with_pid(self, pid):
        return next(worker for worker in self.workers if worker.pid == pid)

    def calls(self, thread):
        """The nodes that began on a thread, each with its process id."""
        return [(node, int(pid)) for node, pid, _ in self.timed_calls(thread)]

    def nodes(self, thread):
        return [node for node, _ in self.calls(thread)]

    def timed_calls(self, thread):
        log = self.folder / f"{thread}.calls"
        return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


@contextmanager
def cluster(folder, **options):
    with ExitStack() as stack:
        temporal = stack.enter_context(running(Temporal))
        postgres = stack.enter_context(postgres_server("-N", "300"))
        made = Cluster(folder, temporal, postgres.url, stack, **options)
        made.postgres = postgres
        yield made


def events_of(server, run, after="-1"):
    """Yields the (name, data, id) of a run's events."""
    path = f"/threads/{run['thread_id']}/runs/{run['run_id']}/stream"
    with server.http.stream("GET", path, headers={"Last-Event-ID": after}) as reply:
        fields = {}
        for line in reply.iter_lines():
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line:
                if "event" in fields:
                    yield fields["event"], json.loads(fields["data"]), fields.get("id")
                fields = {}


def start_gated(fleet, thread, graph="steps", **body):
    """A run that is now in its second node, until the file that is named as its thread exists."""
    run = fleet.servers[0].run(thread, graph, input={"gate": thread}, **body).json()
    until(lambda: "gated" in fleet.nodes(thread))
    return run


def schedule_of(fleet, cron):
    """Temporal's description of a cron's Schedule, or None."""
    try:
        name = f"{fleet.task_queue}/cron/{cron['cron_id']}"
        return fleet.ask_temporal(lambda client: client.get_schedule_handle(name).describe())
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
