import itertools
import os
import random
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone

import httpx
from support.relay import Relay
from support.servers import postgres_server
from support.serving import Served, until

STEPS = ["first", "second", "third"]
CREDENTIAL = {"configurable": {"api_key": "open-sesame"}}


def held_run(server, thread, **body):
    run = server.run(thread, "steps", input={"gate": str(server.folder / "go")}, **body).json()
    until(lambda: server.state(thread)["next"] == ["second"])
    return run


def on_disk(server):
    return b"".join(file.read_bytes() for file in server.folder.glob("runs.db*"))


def test_after_a_kill_runs_go_on_and_what_fell_due_fires_once(tmp_path):
    with Served(tmp_path) as server:
        held_run(server, "a")
        queued = server.run("a", "steps", input={}).json()
        secretive = held_run(server, "b", config=CREDENTIAL)
        server.post("/threads", thread_id="cron")
        late = server.run(
            "late", "expense", "/wait", input={"amount": 1, "deadline": 2}, context={"limit": 5}
        )
        server.post("/threads/cron/runs/crons", assistant_id="steps", schedule="* * * * * *", input={})
        server.stop()
        assert b"open-sesame" not in on_disk(server)
        with closing(sqlite3.connect(server.db)) as database, database:  # it missed a minute, and has ended
            missed = "UPDATE rotonda_server_crons SET next_run_date = ?, end_time = ?"
            database.execute(missed, [int(time.time()) - 120, int(time.time()) - 60])
        until(lambda: time.time() > late.json()["__interrupt__"][0]["deadline"])
        (tmp_path / "go").touch()
        began = datetime.now(timezone.utc).isoformat()
        server.start()
        assert server.join(queued)["log"] == STEPS * 2
        assert "config.configurable.api_key" in server.join(secretive)["__error__"]["message"]
        until(lambda: server.state("late")["values"].get("limit") == 5)
        assert server.state("late")["values"]["log"] == ["ask", "pay"]
        until(lambda: server.post("/runs/crons/search").json()[0]["next_run_date"] is None)
        assert sum(run["created_at"] > began for run in server.http.get("/threads/cron/runs").json()) == 1


def test_sigterm_lets_a_node_finish_and_a_key_keeps_credentials(tmp_path):
    with Served(tmp_path, env={"ROTONDA_ENCRYPTION_KEY": "k" * 32}) as server:
        run = held_run(server, "a", config=CREDENTIAL)
        assert "open-sesame" not in str(run)
        server.process.send_signal(signal.SIGTERM)
        until(lambda: server.http.get("/ready").status_code == 503)
        assert server.run("b", "steps", input={}).status_code == 503
        (tmp_path / "go").touch()
        server.process.wait(30)
        assert b"open-sesame" not in on_disk(server)
        (tmp_path / "go").unlink()  # a second try of that node would never end
        server.start()
        assert [server.join(run)[key] for key in ("log", "seen")] == [STEPS, len("open-sesame")]


def test_a_run_that_kills_the_process_is_found_and_fails_alone(tmp_path):
    gate, mails = tmp_path / "go", tmp_path / "go.mails"
    with Served(tmp_path) as server:
        culprit = server.run("crash", "job", input={"do": "crash", "gate": str(gate)}).json()
        until(lambda: server.state("crash")["next"] == ["work"])
        mail = server.run("mail", "job", input={"do": "mail", "gate": str(gate)}).json()
        until(mails.exists)
        gate.touch()
        for _ in range(5):
            assert server.process.wait(60) == 137
            server.launch()
        server.wait_until_ready()
        assert "no other run beside it" in server.join(culprit)["__error__"]["message"]
        assert (server.join(mail)["log"], len(mails.read_text()) <= 3) == (["work"], True)
        assert server.http.get("/threads/crash").json()["status"] == "error"


def test_no_accepted_run_is_lost_or_doubled_by_kills_under_load(tmp_path):
    """ROTONDA_TEST_KILLS=50 makes it the long proof."""
    enough, chance, progress = threading.Event(), random.Random(7), threading.Semaphore(0)

    def client(number):
        accepted = []
        for count in itertools.takewhile(lambda _: not enough.is_set(), itertools.count()):
            thread, key = f"{number}.{count // 3}", {"Idempotency-Key": f"{number}.{count}"}
            while len(accepted) == count:
                try:
                    accepted.append(
                        server.run(thread, "steps", "", key, input={"amount": 80}).raise_for_status().json()
                    )
                except httpx.TransportError:
                    time.sleep(0.05)
            progress.release()
            time.sleep(0.03)
        return accepted

    with Served(tmp_path) as server, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, number) for number in range(4)]
        try:
            for _ in range(int(os.environ.get("ROTONDA_TEST_KILLS", 2))):
                assert all(progress.acquire(timeout=60) for _ in range(chance.randint(20, 50)))
                server.stop()
                server.start()
        finally:
            enough.set()
        accepted = [run for each in clients for run in each.result()]
        until(lambda: server.post("/threads/count", status="busy").json() == 0, 60)
        for thread, runs in itertools.groupby(accepted, lambda run: run["thread_id"]):
            wanted = {run["run_id"]: "success" for run in runs}
            assert {
                r["run_id"]: r["status"] for r in server.http.get(f"/threads/{thread}/runs").json()
            } == wanted
            assert server.state(thread)["values"]["log"] == STEPS * len(wanted)
        print(f"{len(accepted)} runs")
        assert len(accepted) >= 4


def test_a_request_that_a_stop_cuts_off_at_the_database_is_told_to_come_back(tmp_path):
    with postgres_server() as postgres, Relay(postgres) as relay, Served(tmp_path, db=relay.url) as server:
        relay.hold(b"of a silent connection")
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(server.http.get, "/threads/of a silent connection")
            until(lambda: relay.held)
            server.process.send_signal(signal.SIGTERM)
            assert reply.result().status_code == 503
