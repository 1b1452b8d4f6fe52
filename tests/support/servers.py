"""Throwaway PostgreSQL, PgBouncer and Redis servers on free loopback ports."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from support.tiers import leave_out_if_quick


def find_program(name):
    leave_out_if_quick()
    places = [os.environ.get("PG_BIN", ""), os.environ.get("PATH", ""), "/usr/sbin"]
    places += sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    if found := shutil.which(name, path=os.pathsep.join(filter(None, places))):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """One server process, with a folder and a port of its own."""

    stop_signal = signal.SIGINT
    crash_signal = signal.SIGKILL

    def __init__(self, folder):
        self.folder = Path(folder)
        self.process = None
        self.identity = {}
        if os.geteuid() == 0:  # PostgreSQL and PgBouncer refuse to run as root
            import pwd

            user = pwd.getpwnam("nobody")
            self.identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            os.chown(folder, user.pw_uid, user.pw_gid)
        self.port = free_port()

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=output, stderr=output, **self.identity
            )
        deadline = time.monotonic() + 30
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.02)

    def stop(self, *, crash=False):
        if self.process:
            self.process.send_signal(self.crash_signal if crash else self.stop_signal)
            self.process.wait(30)

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()


@cache
def _empty_cluster(initdb):
    """Copying one is quicker than making one."""
    folder = tempfile.TemporaryDirectory(prefix="rotonda-")
    command = [initdb, "-D", "data", "-U", "rotonda", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
    owner = Server(folder.name).identity
    subprocess.run(command, cwd=folder.name, stdout=subprocess.DEVNULL, check=True, **owner)
    return folder


class Postgres(Server):
    crash_signal = signal.SIGQUIT  # no clean shutdown, but its children end too

    def __init__(self, folder, *settings):
        super().__init__(folder)
        initdb = Path(find_program("initdb")).resolve()
        subprocess.run(["cp", "-a", Path(_empty_cluster(initdb).name, "data"), folder], check=True)
        self.command = [initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-k", ""]
        self.command += ["-p", str(self.port), *settings]
        self.url = f"postgresql://rotonda@127.0.0.1:{self.port}/postgres"

    def copy_from(self, other):
        """Take over the data of another server. Both must be stopped."""
        shutil.rmtree(self.folder / "data")
        subprocess.run(["cp", "-a", other.folder / "data", self.folder], check=True)

    def answers(self):
        import psycopg

        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True


class PgBouncer(Server):
    stop_signal = signal.SIGKILL
    answers = Postgres.answers

    def __init__(self, folder, postgres):
        super().__init__(folder)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} user=rotonda\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        self.command = [find_program("pgbouncer"), "pgbouncer.ini"]
        self.url = f"postgresql://rotonda@127.0.0.1:{self.port}/postgres"


class Redis(Server):
    def __init__(self, folder, *options):
        super().__init__(folder)
        self.command = [find_program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--save", "", "--appendonly", "yes", "--appendfsync", "always", *options]
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def answers(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(16).startswith(b"+PONG")
        except OSError:
            return False


@contextmanager
def running(kind, *arguments):
    with tempfile.TemporaryDirectory(prefix="rotonda-") as folder:
        server = kind(folder, *arguments)
        try:
            server.start()
            yield server
        finally:
            server.stop(crash=True)


def postgres_server(*settings):
    """A context manager for a server with `url`, `restart(crash=False)`, `stop()` and `start()`."""
    return running(Postgres, *settings)


def forgetful_postgres():
    """Its crash loses what was just written unsynced."""
    return postgres_server("-c", "fsync=off", "-c", "wal_writer_delay=10s")


def pgbouncer_server(postgres):
    """A pooler in transaction mode, in front of `postgres`."""
    return running(PgBouncer, postgres)


def redis_server(*options):
    """A server that syncs every write to disk."""
    return running(Redis, *options)
