"""PostgreSQL as it is run in earnest: a primary and a synchronous standby, behind one address."""

import shutil
import subprocess
import time

import psycopg
from support.relay import Relay
from support.servers import find_program, postgres_server
from support.serving import until

# Only processes crash here, so what the kernel has been given is safe without fsync.
SETTINGS = "fsync=off", "max_connections=200", "wal_keep_size=256MB", "wal_retrieve_retry_interval=50ms"


def ask(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


class Database:
    def __init__(self, stack):
        flags = [f"--{setting}" for setting in (*SETTINGS, "synchronous_standby_names=*")]
        self.primary, self.standby = (stack.enter_context(postgres_server(*flags)) for _ in range(2))
        self.standby.stop()
        self._make_standby()
        self.relay = stack.enter_context(Relay(self.primary, hides_crashes=True))

    def create(self, name):
        """Returns its URL."""
        ask(self.primary.url, f"CREATE DATABASE {name}")
        return self.relay.url.removesuffix("postgres") + name

    def crash(self):
        self.primary.restart(crash=True)
        self._wait_for_standby()

    def fail_over(self):
        """The old primary comes back read-only, and gets its clients again before the address moves."""
        self.primary.stop(crash=True)
        assert ask(self.standby.url, "SELECT pg_promote()") == [(True,)]
        self.primary, self.standby = self.standby, self.primary
        self._make_standby()
        time.sleep(0.7)
        self.relay.port = self.primary.port

    def silence(self, word):
        """One connection, from the moment it sends this word."""
        before = len(self.relay.held)
        self.relay.hold(word)
        until(lambda: len(self.relay.held) > before, 90)

    def _make_standby(self):
        shutil.rmtree(self.standby.folder / "data")
        copy = [find_program("pg_basebackup"), "-d", self.primary.url, "-D", "data", "-R", "-c", "fast"]
        copy += ["--no-sync", "--no-manifest"]
        subprocess.run(copy, cwd=self.standby.folder, check=True, **self.standby.identity)
        self.standby.start()
        self._wait_for_standby()

    def _wait_for_standby(self):
        in_step = "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = 'sync'"
        until(lambda: ask(self.primary.url, in_step), 60)
