import asyncio

from support.graphs import THREAD, asks, chain, logs

from rotonda.compat._postgres import AsyncShallowPostgresSaver, ShallowPostgresSaver
from rotonda.types import Command


def test_a_shallow_saver_keeps_the_latest_checkpoint_and_its_pause(postgres, unique):
    builder = chain(first=logs("first"), ask=asks("go?"), last=logs("last"))

    async def resume():
        async with AsyncShallowPostgresSaver.from_conn_string(postgres.url, schema=unique) as saver:
            assert len([each async for each in saver.alist(THREAD)]) == 1
            return await builder.compile(saver).ainvoke(Command(resume="yes"), THREAD)

    with ShallowPostgresSaver.from_conn_string(postgres.url, schema=unique) as saver:
        builder.compile(saver).invoke({}, THREAD)
    assert asyncio.run(resume())["log"] == ["first", "go?=yes", "last"]
    with saver:
        [only] = builder.compile(saver).get_state_history(THREAD)
        assert only.values["log"] == ["first", "go?=yes", "last"]
        for _ in range(10):  # each run meets the pruning of the one before
            builder.compile(saver).invoke({}, THREAD)
            result = builder.compile(saver).invoke(Command(resume="yes"), THREAD)
        assert result["log"] == ["first", "go?=yes", "last"] * 11
