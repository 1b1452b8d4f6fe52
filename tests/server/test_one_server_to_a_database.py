import sqlite3
import time

import pytest
from fastapi.testclient import TestClient
from support.serving import PROJECT, rotonda, until

from rotonda.errors import StorageError
from rotonda.server import create_app
from rotonda.server._runs import tenancy

LOCAL = {"base_url": "http://localhost", "client": ("127.0.0.1", 1)}


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setattr(tenancy, "_BEAT_SECONDS", 0.05)
    return tmp_path / "runs.db"


def seat_a_server_on_another_machine(db):
    with sqlite3.connect(db) as connection:
        connection.execute("REPLACE INTO rotonda_server_tenant VALUES (1, 'token', 'elsewhere 1 1', 7)")
    connection.close()


def test_a_second_server_is_refused_and_the_first_goes_on(served, thread, tmp_path):
    config = PROJECT / "langgraph.json"
    second = rotonda("serve", "--config", config, "--port", 0, "--db", served.db, cwd=tmp_path)
    assert second.returncode == 2
    assert "in use by another server" in second.stderr and "Traceback" not in second.stderr
    assert served.run(thread, "steps", "/wait", input={}).json()["log"] == ["first", "second", "third"]


def test_an_app_may_start_as_soon_as_the_one_before_it_has_stopped(db, monkeypatch):
    monkeypatch.setattr(tenancy, "_SILENT_SECONDS", 3600)
    second = create_app(db=db)
    with (
        TestClient(create_app(db=db)),
        pytest.raises(StorageError, match="another server"),
        TestClient(second),
    ):
        pass
    with TestClient(second, **LOCAL) as http:
        assert http.get("/ready").is_success


def test_a_server_that_cannot_be_seen_is_replaced_once_it_has_been_silent(db, monkeypatch):
    monkeypatch.setattr(tenancy, "_SILENT_SECONDS", 0.3)
    app = create_app(db=db)
    seat_a_server_on_another_machine(db)
    began = time.monotonic()
    with TestClient(app, **LOCAL) as http:
        assert http.get("/ready").is_success and time.monotonic() - began >= 0.3


def test_a_server_that_was_replaced_takes_no_more_work(db):
    with TestClient(create_app(db=db), **LOCAL) as http:
        seat_a_server_on_another_machine(db)
        until(lambda: http.get("/ready").status_code == 503)
        assert http.post("/threads", json={}).status_code == 503
