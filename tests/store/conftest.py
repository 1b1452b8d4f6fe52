import itertools
import os

import psycopg
import pytest
from support.servers import postgres_server

from rotonda.store.memory import InMemoryStore
from rotonda.store.postgres import PostgresStore
from rotonda.store.sqlite import SqliteStore

numbers = itertools.count()


@pytest.fixture(scope="session")
def store_server():
    """The role `plain` may not turn pgvector on. The database `vectors` is for those who may."""
    with postgres_server() as server:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("CREATE ROLE plain LOGIN")
            connection.execute("CREATE DATABASE vectors")
        yield server


@pytest.fixture
def pgvector_url(store_server):
    with psycopg.connect(store_server.url) as connection:
        if not connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchall():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("pgvector is not installed")
    return store_server.url.removesuffix("postgres") + "vectors"


@pytest.fixture
def open_store(request, tmp_path):
    """Opens a new, empty store of a kind."""
    stores = []

    def open_store(kind, **options):
        name = f"store_{next(numbers)}"
        if kind == "memory":
            return InMemoryStore(**options)
        if kind == "sqlite":
            stores.append(SqliteStore(tmp_path / name, **options))
        elif kind == "pgvector":
            stores.append(PostgresStore(request.getfixturevalue("pgvector_url"), schema=name, **options))
        else:
            url = request.getfixturevalue("store_server").url
            with psycopg.connect(url) as connection:
                connection.execute(f"CREATE SCHEMA {name} AUTHORIZATION plain")
            stores.append(PostgresStore(url.replace("rotonda@", "plain@"), schema=name, **options))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()
