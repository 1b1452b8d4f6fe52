"""Tasks that an entrypoint starts."""

import asyncio
import threading

import pytest
from support.graphs import THREAD

from rotonda.func import entrypoint, task
from rotonda.types import Command, interrupt


def test_a_task_in_a_thread_is_kept_when_an_async_workflow_fails_beside_it(saver):
    paid, began, failed = [], threading.Event(), threading.Event()

    @task
    def pay():
        began.set()
        failed.wait(10)
        threading.Event().wait(0.1)
        paid.append(1)

    @entrypoint(saver)
    async def workflow(_):
        payment = pay()
        if not failed.is_set():
            await asyncio.to_thread(began.wait, 10)
            failed.set()
            raise ConnectionError
        await payment

    with pytest.raises(ConnectionError):
        asyncio.run(workflow.ainvoke(1, THREAD))
    asyncio.run(workflow.ainvoke(None, THREAD))
    assert paid == [1]


def test_finished_tasks_of_an_entrypoint_are_not_repeated(saver, call):
    calls = []

    @task
    def price(item):
        calls.append(item)
        return len(item)

    @task
    def approve(role):
        return interrupt(role)

    @entrypoint(saver)
    def order(items, previous=None):
        total = sum(future.result() for future in [price(item) for item in items])
        votes = [future.result() for future in [approve("legal"), approve("finance")]]
        return entrypoint.final(value=(total, votes, previous), save=total)

    def answer_all(given):
        pauses = call.invoke(order, given, THREAD)["__interrupt__"]
        return call.invoke(order, Command(resume={pause.id: pause.value for pause in pauses}), THREAD)

    assert answer_all(["a", "bb"]) == (3, ["legal", "finance"], None)
    assert sorted(calls) == ["a", "bb"]
    assert answer_all(["cccc"]) == (4, ["legal", "finance"], 3)


def test_async_tasks_run_side_by_side_and_may_start_tasks():
    @task
    def double(number):
        return 2 * number

    @task
    async def meet(events, mine):
        events[mine].set()
        await events[1 - mine].wait()
        return await double(mine)

    @entrypoint()
    async def both(_):
        events = [asyncio.Event(), asyncio.Event()]
        return await asyncio.gather(meet(events, 0), meet(events, 1))

    assert asyncio.run(both.ainvoke({})) == [0, 2]


def test_a_stored_result_is_not_given_to_another_task(saver):
    steps = [task(lambda: "quote", name="quote"), task(lambda: "order", name="order")]
    workflow = entrypoint(saver)(lambda _: [steps.pop(0)().result(), interrupt("ok?")])
    workflow.invoke({}, THREAD)
    assert workflow.invoke(Command(resume="yes"), THREAD) == ["order", "yes"]


def test_a_workflow_that_fails_cancels_its_async_tasks():
    finished = []

    @task
    async def slow():
        finished.append(await asyncio.sleep(60))

    @entrypoint()
    async def workflow(_):
        slow()
        await asyncio.sleep(0)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        asyncio.run(workflow.ainvoke({}))
    assert finished == []
