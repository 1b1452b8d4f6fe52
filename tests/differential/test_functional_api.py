"""Workflows of `entrypoint` and `task`."""

import asyncio

from differential.guides import THREAD, chain, history, outcome, same, saved, says


@same
def test_a_finished_task_is_not_repeated_on_resume(lib):
    drafts = []

    @lib.task
    def draft(topic):
        drafts.append(topic)
        return f"on {topic}"

    @lib.entrypoint(lib.InMemorySaver())
    def essay(topic):
        return {"text": draft(topic).result(), "approved": lib.interrupt("ok?")}

    yield list(essay.stream("cats", THREAD)), essay.get_state(THREAD)
    yield list(essay.stream(lib.Command(resume=True), THREAD)), drafts
    yield history(essay)


@same
def test_continuing_after_an_error(lib):
    calls = []

    @lib.task
    def step(name):
        calls.append(name)
        if calls == ["first", "second"]:
            raise ValueError
        return name

    @lib.entrypoint(lib.InMemorySaver())
    def flow(given):
        return [step("first").result(), step("second").result()]

    yield outcome(flow.invoke, 1, THREAD), flow.invoke(None, THREAD), calls


@same
def test_previous_and_final(lib):
    @lib.entrypoint(lib.InMemorySaver())
    def total(amount, *, previous=None):
        return lib.entrypoint.final(value=previous, save=(previous or 0) + amount)

    yield [total.invoke(amount, THREAD) for amount in (1, 2, 3)], total.get_state(THREAD).values
    yield list(total.stream(4, THREAD, stream_mode=["values", "updates"]))


@same
async def test_tasks_side_by_side(lib):
    @lib.task
    async def double(number):
        return 2 * number

    @lib.entrypoint()
    async def flow(numbers, writer):
        writer("begun")
        return await asyncio.gather(*map(double, numbers))

    yield await flow.ainvoke([1, 2, 3])
    yield [event async for event in flow.astream([4], stream_mode=["custom", "updates"])]


@same
def test_retries_and_caches_of_tasks(lib):
    calls = []

    @lib.task(retry_policy=lib.RetryPolicy(0, jitter=False), cache_policy=lib.CachePolicy())
    def fetch(key):
        calls.append(key)
        if len(calls) == 1:
            raise ConnectionError
        return key.upper()

    @lib.entrypoint(cache=lib.InMemoryCache())
    def flow(key):
        return fetch(key).result()

    yield list(flow.stream("a")), list(flow.stream("a")), calls


@same
def test_pauses_in_tasks(lib):
    @lib.task
    def review(item):
        return f"{item}: {lib.interrupt(item)}"

    @lib.entrypoint(lib.InMemorySaver())
    def flow(items):
        return [review(item).result() for item in items]

    yield flow.invoke(["a", "b"], THREAD)
    yield [flow.invoke(lib.Command(resume=answer), THREAD) for answer in ("yes", "no")]


@same
def test_mixing_both_apis(lib):
    graph = chain(lib, a=says("a")).compile()
    shout = lib.task(name="shout")(lambda word: word.upper())

    @lib.entrypoint()
    def inner(word):
        return graph.invoke({"log": [word]})["log"]

    outer = saved(lib, chain(lib, node=lambda state: {"log": inner.invoke(shout("x").result())}))
    yield list(outer.stream({}, THREAD, subgraphs=True))
    yield outcome(shout, "outside")
