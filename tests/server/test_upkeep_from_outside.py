"""What a saver, or a command, does to the records that a server keeps beside the checkpoints."""

import re
from contextlib import contextmanager
from typing import TypedDict

import pytest
from fastapi.testclient import TestClient
from support.servers import postgres_server
from support.serving import Served, receiver, rotonda

from rotonda.checkpoint import open_saver
from rotonda.checkpoint._upkeep.served import registered
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.fleet import _tables as fleet
from rotonda.graph import StateGraph
from rotonda.server import Settings, create_app
from rotonda.server._data import schema

OLD, NEW = "o" * 32, "n" * 32
CRON = {"assistant_id": "echo", "schedule": "0 0 1 1 *"}


class State(TypedDict):
    note: str


def echo(state):
    if state["note"] == "fail":
        raise ValueError("ledger is closed")


ECHO = StateGraph(State).add_node(echo).set_entry_point("echo")


@contextmanager
def serving(db, *keys, **settings):
    app = create_app({"echo": ECHO}, db=db, settings=Settings(encryption_keys=keys, **settings))
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as http:
        yield http


def run(http, thread, note, suffix="/wait", **more):
    body = {"assistant_id": "echo", "input": {"note": note}, "if_not_exists": "create", **more}
    http.post(f"/threads/{thread}/runs{suffix}", json=body).raise_for_status()


def fill(http, thread, note, **more):
    run(http, thread, note, metadata={"about": note}, **more)
    http.post(f"/threads/{thread}/runs/crons", json={**CRON, "input": {"note": note}}).raise_for_status()


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.glob("runs.db*"))


def keyed(db, *keys):
    return open_saver(db, serde=EncryptedSerializer.from_keys(*keys))


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server.url


def expire(saver):
    saver.set_ttl("E-1042", 0)
    saver.expire()


@pytest.mark.parametrize(
    "remove",
    [
        lambda saver: saver.erase("E-1042"),
        lambda saver: saver.delete_thread("E-1042"),
        lambda saver: saver.prune(["E-1042"], strategy="delete"),
        expire,
    ],
    ids=["erase", "delete", "prune", "expire"],
)
def test_a_thread_takes_its_runs_crons_and_webhooks_with_it(tmp_path, remove):
    db = tmp_path / "runs.db"
    with (
        receiver(*[500] * 9) as (host, _),
        serving(db, webhook_hosts=[host], webhook_secret="whsec_c2hhcmVk") as http,
    ):
        fill(http, "E-1042", "a private matter", webhook=f"http://{host}")
        fill(http, "E-2", "another matter")
    with open_saver(db) as saver:
        assert saver._ledger.backend.database.query("SELECT thread_id FROM @server_outbox") == [("E-1042",)]
        remove(saver)
        saver.erase()
    assert [text in stored(tmp_path) for text in (b"a private matter", b"E-1042")] == [False, False]
    with serving(db) as http:
        assert [
            len(http.get("/threads/E-2/runs").json()),
            http.post("/runs/crons/count", json={}).json(),
        ] == [1, 1]


def test_the_command_erases_under_a_live_server_even_a_thread_without_a_checkpoint(tmp_path):
    with serving(tmp_path / "runs.db") as http:
        run(http, "ran", "a private matter")
        run(http, "waits", "a private matter", "", after_seconds=999)
        done = rotonda("erase", "ran", "waits", "--yes", "--db", "runs.db", cwd=tmp_path)
        assert (done.returncode, b"a private matter" in stored(tmp_path)) == (0, False)
        assert http.post("/threads/search", json={}).json() == []


def test_a_thread_with_a_run_still_to_come_is_not_deleted_by_age(tmp_path):
    with serving(tmp_path / "runs.db") as http, open_saver(tmp_path / "runs.db") as saver:
        run(http, "E-1042", "now")
        run(http, "E-1042", "later", "", after_seconds=999)
        report = saver.prune(strategy="delete", older_than=0)
        assert (report.deleted, [*report.skipped]) == ([], ["E-1042"])


def test_a_fleets_events_and_calls_go_too(postgres):
    with open_saver(postgres, schema="fleet") as saver, serving(saver) as http:
        db, ids = saver._ledger.backend.database, {}
        db.ensure(fleet.TABLES)
        for thread in ("E-1042", "E-2"):
            fill(http, thread, "note")
            ids[thread] = run_id = http.get(f"/threads/{thread}/runs").json()[0]["run_id"]
            call = "INSERT INTO @fleet_nodes VALUES (?, DEFAULT, ?, 'q', 'c', 0, 0, '')"
            event = "INSERT INTO @fleet_events VALUES (?, 1, 0, '{}')"
            db.write([(call, [(thread, run_id)]), (event, [(thread,), (run_id,)])])
        saver.erase("E-1042")
        assert db.query("SELECT id FROM @fleet_nodes") == [("E-2",)]
        assert {*db.query("SELECT source FROM @fleet_events")} == {("E-2",), (ids["E-2"],)}
        assert db.query("SELECT thread_id FROM @server_runs") == [("E-2",)]


def test_upkeep_knows_every_table_that_may_hold_what_users_sent():
    definitions = " ".join(
        [*schema.TABLES.definitions, *schema.QUEUE_TABLES.definitions, *fleet.TABLES.definitions]
    )
    only_ids_and_times = {
        "server_keys",
        "server_tenant",
        "fleet_reminders",
        "fleet_schedules",
        "fleet_callers",
        "fleet_claims",
        "fleet_starts",
        "fleet_workers",
        "queue_cut_offs",
        "queue_probes",
    }
    tables = {*re.findall(r"CREATE TABLE @(\w+)", definitions)}
    assert tables - only_ids_and_times == {
        each.table for records in registered().values() for each in records
    }


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_after_reencrypt_a_server_needs_no_old_key(tmp_path, request, monkeypatch, kind):
    monkeypatch.setattr("rotonda.checkpoint._upkeep.served._PAGE", 1)
    db = tmp_path / "runs.db" if kind == "sqlite" else request.getfixturevalue("postgres")

    def shown(http):
        replies = [http.get(f"/threads/{thread}/runs") for thread in ("a", "b")]
        replies += [http.post(path, json={}) for path in searches]
        return [reply.raise_for_status().json() for reply in replies]

    with serving(db, OLD) as http:
        fill(http, "a", "note")
        fill(http, "b", "fail")
        made = http.post("/assistants", json={"graph_id": "echo", "context": {"n": 1}}).json()["assistant_id"]
        http.patch(f"/assistants/{made}", json={"context": {"n": 2}})
        searches = ["/runs/crons/search", "/assistants/search", f"/assistants/{made}/versions"]
        before = shown(http)
    with keyed(db, NEW, OLD) as saver:
        assert saver.reencrypt(["a"]).skipped == saver.reencrypt().skipped == {}
    with serving(db, NEW) as http:
        assert shown(http) == before


def test_reencrypt_names_the_records_that_it_cannot_open(tmp_path):
    with serving(tmp_path / "runs.db", OLD) as http:
        cron = http.post("/runs/crons", json=CRON).json()["cron_id"]
    with keyed(tmp_path / "runs.db", NEW) as saver:
        assert [*saver.reencrypt().skipped] == [f"rotonda_server_crons {cron}"]


def test_turning_encryption_on_reaches_the_inputs_of_runs(tmp_path):
    with serving(tmp_path / "runs.db") as http:
        run(http, "a", "a private matter")
    with keyed(tmp_path / "runs.db", NEW) as saver:
        saver.reencrypt()
        with serving(saver) as http:  # which has no key but the saver's
            run(http, "a", "a private matter")
            inputs = [each["kwargs"]["input"] for each in http.get("/threads/a/runs").json()]
    assert inputs == [{"note": "a private matter"}] * 2
    assert b"a private matter" not in stored(tmp_path)


def test_commands_meet_a_server_in_its_schema(tmp_path, postgres):
    where = ("--db", postgres, "--schema", "served")
    key = rotonda("keys", "create", "E-1042", *where, cwd=tmp_path).stdout.strip()
    with Served(tmp_path, "--schema", "served", db=postgres) as server:
        assert server.run("a", "steps", input={}).status_code == 401
        server.run("a", "steps", "/wait", {"x-api-key": key}, input={}).raise_for_status()
    assert rotonda("erase", "a", "--yes", *where, cwd=tmp_path).returncode == 0
    refused = rotonda("keys", "list", "--schema", "served", cwd=tmp_path)
    assert (refused.returncode, "postgresql://" in refused.stderr) == (2, True)
