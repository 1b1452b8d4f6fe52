"""Sample databases as text. To write a set: PYTHONPATH=tests python -m support.samples NAME

A set is never changed once its version is released: every later version must open it.
"""

import base64
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from support import cache_sample, midway, served_sample
from support.orders import finish, order_graph, start
from support.servers import find_program, postgres_server, redis_server

from rotonda.checkpoint import open_saver
from rotonda.checkpoint.backend import FORMAT
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer

SAMPLES = Path(__file__).parents[1] / "durability" / "samples"
MIDWAY = SAMPLES.with_name("midway")
KEY = "the key of the samples"


def write_threads(url):
    def stop(error):
        def visit(node):
            if node == "plan 1":
                raise error

        return visit

    with open_saver(url) as saver:
        graph = order_graph(saver)
        start(graph, "waiting")
        start(graph, "done", idempotency_key="start")
        finish(graph, "done")
        saver.prune(["done"], keep=3)
        for thread_id, error in [("failed", ValueError("no stock")), ("cut off", KeyboardInterrupt())]:
            with suppress(type(error)):
                start(order_graph(saver, stop(error)), thread_id)
        export = saver.export_thread("waiting")
    with open_saver(url, serde=EncryptedSerializer.from_keys(KEY)) as saver:
        start(order_graph(saver), "encrypted")
    return export


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        return "\n".join(database.iterdump()).replace(",Inf,", ",9e999,") + "\n"  # or it cannot be read


def dump_postgres(url):
    command = [find_program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\", "SET ")))


def dump_redis(url):
    """One command a line, with its arguments in base64."""
    import redis

    with redis.Redis.from_url(url) as client:
        commands = []
        for key in sorted(client.keys()):
            if (kind := client.type(key)) == b"hash":
                commands += [(b"HSET", key, *entry) for entry in client.hgetall(key).items()]
            elif kind == b"zset":
                commands += [(b"ZADD", key, b"0", member) for member in client.zrange(key, 0, -1)]
            else:
                commands.append((b"SET", key, client.get(key)))
    return "".join(
        json.dumps([name.decode(), key.decode(), *(base64.b64encode(part).decode() for part in rest)]) + "\n"
        for name, key, *rest in commands
    )


def load(folder, kind, url, sqlite_file="sqlite.sql"):
    if kind == "sqlite":
        with closing(sqlite3.connect(url)) as database:
            database.executescript((folder / sqlite_file).read_text())
    elif kind == "postgres":
        import psycopg

        with psycopg.connect(url) as database:
            database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            database.execute((folder / "postgres.sql").read_text())
    else:
        import redis

        with redis.Redis.from_url(url) as client, client.pipeline() as commands:
            commands.flushdb()
            for name, key, *rest in map(json.loads, (folder / "redis.jsonl").read_text().splitlines()):
                commands.execute_command(name, key, *map(base64.b64decode, rest))
            commands.execute()


def stored_format(kind, url):
    if kind == "redis":
        import redis

        with redis.Redis.from_url(url) as client:
            return int(client.get("rotonda:format"))
    with closing(
        sqlite3.connect(url) if kind == "sqlite" else import_module("psycopg").connect(url)
    ) as database:
        return database.execute("SELECT version FROM rotonda_formats WHERE part = 'checkpoints'").fetchone()[
            0
        ]


def write_fleet(folder):
    from support import fleet_sample, fleets

    with tempfile.TemporaryDirectory() as scratch, fleets.cluster(Path(scratch)) as fleet:
        fleet_sample.fill(fleet)
        (folder / "fleet.sql").write_text(dump_postgres(fleet.db))


def write_set(folder):
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, postgres_server() as postgres, redis_server() as redis:
        for name, url, dump in [
            ("sqlite.sql", f"{scratch}/runs.db", dump_sqlite),
            ("postgres.sql", postgres.url, dump_postgres),
            ("redis.jsonl", redis.url, dump_redis),
        ]:
            (folder / "export.jsonl").write_text(write_threads(url))
            (folder / name).write_text(dump(url))
        served_sample.fill(served := f"{scratch}/served.db")
        (folder / "served.sql").write_text(dump_sqlite(served))
        cache_sample.fill(cache := f"{scratch}/cache.db")
        (folder / "cache.sql").write_text(dump_sqlite(cache))
    write_fleet(folder)


def file_name(entry):
    """A stored error names its files, and a sample must not say where it was made."""
    return Path(entry.tb_frame.f_code.co_filename).name


if __name__ == "__main__":
    if sys.argv[1:] != [name := f"format-{FORMAT}"]:
        sys.exit(f"This code writes only the set {name}.")
    for folder, write in [(SAMPLES / name, write_set), (MIDWAY / name, midway.write)]:
        shutil.rmtree(folder, ignore_errors=True)
        with patch("rotonda._base.tracebacks._file", file_name):
            write(folder)
