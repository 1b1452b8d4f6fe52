"""What a released fleet stored opens in this one."""

import psycopg
import pytest
from support.fleet_sample import CALL, count, start_call
from support.fleets import events_of
from support.samples import SAMPLES
from support.serving import until


@pytest.fixture(params=sorted(SAMPLES.glob("*/fleet.sql")), ids=lambda dump: dump.parent.name)
def restored(request, fleet, tmp_path):
    name = request.param.parent.name.replace("-", "_")
    with fleet.another(tmp_path, name) as another:
        with psycopg.connect(another.db) as database:
            database.execute(request.param.read_text())
        yield another


def test_a_fleets_records_are_whole_and_its_work_goes_on(restored):
    tables = ("events", "nodes", "reminders", "schedules", "callers")
    assert all(count(restored, table) for table in tables)
    (restored.folder / "b").touch()
    restored.worker(), restored.worker("--queue", "gpu")
    server = restored.server()

    [run] = server.http.get("/threads/cut-off/runs").json()
    assert server.join(run)["log"] == ["check", "gated", "gated"]
    assert restored.nodes("cut-off") == ["gated"]  # the other call had its reply
    first_attempt = [data for _, data, id in events_of(server, run) if id and id.startswith("1-")]
    assert first_attempt[1:] == [{"check": {"log": ["check"]}}]

    [cron] = server.post("/runs/crons/search").json()
    assert cron["schedule"] == "0 0 29 2 *"

    async def result(client):
        return await (await start_call(client, CALL, restored.task_queue)).result()

    server.run("paused", "expense", "/wait", command={"resume": "yes"})
    assert restored.ask_temporal(result)["decision"] == "yes"
    until(lambda: not count(restored, "callers"))
