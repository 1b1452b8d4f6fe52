"""A node that kills its worker fails its own run, and no other."""

import asyncio

import psycopg
import pytest
from support.serving import until
from temporalio.common import WorkflowIDConflictPolicy

from rotonda.fleet import Fleet
from rotonda.remote import RemoteException


def with_client(fleet, use):
    async def main():
        async with Fleet(temporal=fleet.temporal.address, db=fleet.db, task_queue=fleet.task_queue) as client:
            return await use(client)

    return asyncio.run(main())


def skip_the_wait(fleet, kind, task_queue):
    """Strike the dead worker off and offer its work again now, which would otherwise take 8 s."""
    with psycopg.connect(fleet.db) as database:
        claims = (
            "SELECT name, worker FROM rotonda_fleet_claims WHERE (name = run_id) = %s AND worker IS NOT NULL"
        )
        lost = database.execute(claims, [kind == "run"]).fetchall()
        database.execute("DELETE FROM rotonda_fleet_workers WHERE worker = ANY(%s)", [[*dict(lost).values()]])

    async def offer(client):
        anew = {"task_queue": task_queue, "id_conflict_policy": WorkflowIDConflictPolicy.TERMINATE_EXISTING}
        for name, _ in lost:
            await client.start_workflow(
                f"rotonda.{kind}", name, id=f"{fleet.task_queue}/{kind}/{name}", **anew
            )

    fleet.ask_temporal(offer)


@pytest.mark.timeout(240)
@pytest.mark.parametrize("kind", ["run", "nodes"])
def test_the_culprit_is_found_by_running_suspects_alone(fleet, tmp_path, kind):
    prefix, flags, queue = ("placed_", ["--queue", "gpu"], ".gpu") if kind == "nodes" else ("", [], "")
    with fleet.another(tmp_path, f"suspects_{kind}") as own:
        if flags:
            own.worker()
        worker = own.worker(*flags).ready()

        def start(thread, graph):
            given = {"gate": "open"}
            run_id = with_client(own, lambda client: client.submit(prefix + graph, given, thread_id=thread))
            until(lambda: own.nodes(thread), 60)
            return run_id

        innocent, culprit = start("innocent", "waiting"), start("culprit", "crashing")
        for death in range(1, 6):
            assert worker.process.wait(90) == 137
            if death == 2:
                (tmp_path / "open").touch()
            skip_the_wait(own, kind, own.task_queue + queue)
            worker = own.worker(*flags)

        with pytest.raises(
            RemoteException, match="died 5 times in one step of this run, 3 times with no other"
        ):
            with_client(own, lambda client: client.result(culprit))
        assert with_client(own, lambda client: client.result(innocent))["log"] == ["gated"]
        assert len(own.nodes("innocent")) <= 3
        assert len(own.nodes("culprit")) == 5
