"""What a released server stored opens in this one."""

import sqlite3
from contextlib import closing

import pytest
from support import in_process
from support.samples import SAMPLES
from support.served_sample import ITEM, serving

from rotonda.checkpoint import open_saver


@pytest.mark.parametrize("dump", sorted(SAMPLES.glob("*/served.sql")), ids=lambda dump: dump.parent.name)
def test_a_servers_records_are_whole_and_its_paused_thread_goes_on(dump, tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        database.executescript(dump.read_text())
    with open_saver(tmp_path / "runs.db", read_only=True) as saver, in_process.serving({}, saver) as http:
        assert (len(http.get("/threads/paused/runs").json()), http.get("/ready").status_code) == (1, 200)
    with serving(tmp_path / "runs.db") as http:
        http.get("/ready")  # which writes to tables that the sample lacks
        [run] = http.get("/threads/paused/runs").json()
        assert http.get(f"/assistants/{run['assistant_id']}").json()["name"] == "travel"
        assert http.get("/threads/paused").json()["metadata"]["team"] == "sales"
        [cron] = http.post("/runs/crons/search", json={}).json()
        assert (cron["schedule"], cron["payload"]["input"]) == ("0 0 29 2 *", {"value": 1})
        query = {"namespace_prefix": ITEM["namespace"], "filter": {"amount": {"$gt": 100}}}
        [item] = http.post("/store/items/search", json=query).json()["items"]
        assert item["value"] == ITEM["value"]
        answer = {"assistant_id": run["assistant_id"], "command": {"resume": "yes"}}
        assert http.post("/threads/paused/runs/wait", json=answer).json()["log"] == ["check", "pay=yes"]
