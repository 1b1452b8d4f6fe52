import asyncio

import pytest
from support.fleet_workflows import Purchase
from support.serving import until
from temporalio.client import Client, WorkflowFailureError
from temporalio.worker import Worker

from rotonda.errors import ThreadBusyError, UnknownInterruptError
from rotonda.fleet import Fleet
from rotonda.remote import RemoteException
from rotonda.types import Command


def test_a_python_client_needs_no_server(fleet, thread):
    async def main():
        async with Fleet(temporal=fleet.temporal.address, db=fleet.db) as client:
            run = await client.submit("expense", {"amount": 5}, thread_id=thread, idempotency_key=thread)
            assert run == await client.submit(
                "expense", {"amount": 5}, thread_id=thread, idempotency_key=thread
            )
            assert (await client.result(run))["__interrupt__"][0]["value"] == {"amount": 5}
            run = await client.submit("expense", Command(resume="yes"), thread_id=thread)
            assert (await client.result(run))["log"] == ["check", "ask", "pay"]
            later = await client.submit("expense", {}, thread_id=thread, after_seconds=600)
            with pytest.raises(ThreadBusyError):
                await client.submit("expense", {}, thread_id=thread, multitask_strategy="reject")
            await client.cancel(later)
            with pytest.raises(UnknownInterruptError):
                await client.submit("expense", Command(resume="no"), thread_id=thread)
            with pytest.raises(ValueError, match="no graph 'expenses'"):
                await client.submit("expenses", {}, thread_id=thread)
            with pytest.raises(RemoteException, match="ledger is closed"):
                await client.result(await client.submit("flaky", {}, thread_id=f"{thread}-flaky"))

    asyncio.run(main())


def test_a_python_client_sees_only_the_fleet_of_its_schema(fleet, thread):
    async def main():
        async with Fleet(temporal=fleet.temporal.address, db=fleet.db, schema="another") as client:
            with pytest.raises(ValueError, match="no graph 'expense'"):
                await client.submit("expense", {"amount": 5}, thread_id=thread)

    asyncio.run(main())


def test_a_users_workflow_awaits_a_graph_through_its_pause(fleet, server, thread):
    async def main():
        client = await Client.connect(fleet.temporal.address)
        async with Worker(client, task_queue=thread, workflows=[Purchase]):

            def purchase(graph, thread_id):
                return client.start_workflow(
                    Purchase.run, args=[graph, thread_id], id=thread_id, task_queue=thread
                )

            bought, failing = await purchase("expense", thread), await purchase("flaky", f"{thread}-flaky")
            [pause] = await asyncio.to_thread(
                until,
                lambda: [
                    each for each in server.http.get("/approvals").json() if each["thread_id"] == thread
                ],
            )
            server.post(f"/approvals/{thread}/{pause['id']}", answer="yes")
            assert await asyncio.wait_for(bought.result(), 40) == "yes"
            with pytest.raises(WorkflowFailureError) as failure:
                await failing.result()
            assert failure.value.cause.cause.type == "ConnectionError"

    asyncio.run(main())


@pytest.mark.parametrize("end", ["cancel", "terminate"])
def test_ending_a_users_workflow_cancels_its_run(fleet, server, thread, end):
    async def main(client):
        async with Worker(client, task_queue=thread, workflows=[Purchase]):
            bought = await client.start_workflow(
                Purchase.run, args=["steps", thread], id=thread, task_queue=thread
            )
            await asyncio.to_thread(until, lambda: "gated" in fleet.nodes(thread))
            await getattr(bought, end)()
            with pytest.raises(WorkflowFailureError):
                await bought.result()

    fleet.ask_temporal(main)
    until(lambda: server.http.get(f"/threads/{thread}/runs").json()[0]["status"] == "interrupted")
    assert server.state(thread)["next"] == ["gated"]
