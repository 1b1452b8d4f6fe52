import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from support.servers import postgres_server

from rotonda.checkpoint import open_saver


@pytest.fixture(scope="session")
def postgres():
    with postgres_server("-c", "fsync=off") as server:
        yield server


@pytest.fixture
def sqlite_database(tmp_path):
    """LangGraph's saver and Rotonda's, on one file."""
    path = str(tmp_path / "runs.db")
    with SqliteSaver.from_conn_string(path) as theirs, open_saver(path) as ours:
        theirs.conn.execute("PRAGMA synchronous = OFF")
        yield SimpleNamespace(location=path, theirs=theirs, ours=ours, connection=theirs.conn)


@pytest.fixture
def postgres_database(postgres):
    schema = f"test_{uuid.uuid4().hex}"
    url = f"{postgres.url}?options=-csearch_path%3D{schema}"
    with ExitStack() as opened:
        connection = opened.enter_context(psycopg.connect(url, autocommit=True))
        connection.execute(f"CREATE SCHEMA {schema}")
        theirs = opened.enter_context(PostgresSaver.from_conn_string(url))
        theirs.setup()
        ours = opened.enter_context(open_saver(url))
        yield SimpleNamespace(location=url, theirs=theirs, ours=ours, connection=connection, schema=schema)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(f"{request.param}_database")
