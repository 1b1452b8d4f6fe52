import asyncio
from types import SimpleNamespace

import pytest

from rotonda.fleet._carriers import BATCH_BYTES, BATCH_CALLS, Call, Carrier, Outbox


def sent(calls, refusal=None):
    """The ids in each write to the database, and the carriers that were opened, each with its queue."""
    writes, opened = [], []

    async def call(write, statements):
        if refusal:
            raise refusal
        writes.append([row[0] for row in statements[0][1]])

    async def start(kind, name, queue):
        opened.append((Carrier.named(name), queue))

    async def main():
        outbox = Outbox(
            SimpleNamespace(call=call, db=SimpleNamespace(write=None)), SimpleNamespace(start=start)
        )
        await asyncio.gather(*map(outbox.send, calls))

    asyncio.run(main())
    return writes, opened


def test_thousands_of_calls_take_a_few_writes_and_workflows():
    writes, opened = sent([Call(str(number), "run", "gpu", b"") for number in range(5_100)])
    assert [each for write in writes for each in write] == [*map(str, range(5_100))]
    assert [*map(len, writes)] == [carrier.calls for carrier, _ in opened] == [*[BATCH_CALLS] * 10, 100]


def test_large_calls_make_smaller_batches():
    writes, _ = sent([Call(name, "run", "gpu", bytes(BATCH_BYTES // 2)) for name in "abc"])
    assert writes == [["a", "b"], ["c"]]


def test_each_run_and_queue_has_its_own_carrier():
    places = [("one", "gpu"), ("two", "gpu"), ("one", "cpu")]
    _, opened = sent([Call(str(number), *place, b"") for number, place in enumerate(places * 2)])
    assert [(carrier.run_id, queue) for carrier, queue in opened] == places


def test_a_batch_that_cannot_be_stored_fails_its_calls():
    with pytest.raises(OSError, match="disk"):
        sent([Call("a", "run", "gpu", b"")], OSError("disk"))


@pytest.mark.parametrize("calls", [1, 2, 12, BATCH_CALLS])
def test_a_batch_can_spread_to_one_carrier_for_each_call_and_no_further(calls):
    carriers = [Carrier("run", "batch", 1, calls)]
    for carrier in carriers:
        carriers += carrier.followers()
    assert [carrier.number for carrier in carriers] == [*range(1, calls + 1)]
