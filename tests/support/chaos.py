"""Approvals on a fleet whose workers are killed and frozen, while Temporal and PostgreSQL restart."""

import asyncio
import random
import signal
import time
from datetime import datetime

from rotonda.checkpoint.postgres import PostgresSaver
from rotonda.fleet import Fleet
from rotonda.types import Command


def approvals_under_chaos(cluster, count, at_once):
    """Checks every thread, and returns how many nodes were cut off and ran again."""
    began, cuts, running = time.time(), [], asyncio.Semaphore(at_once)
    threads = [f"chaos-{number}" for number in range(count)]

    async def approve(fleet, number, thread):
        async with running:
            given = {"amount": number, "seconds": random.Random(number).uniform(0.05, 0.5)}
            paused = await fleet.result(await fleet.submit("expense", given, thread_id=thread))
            assert paused["__interrupt__"][0]["value"] == {"amount": number}
            answer = Command(resume=f"yes {number}")
            done = await fleet.result(await fleet.submit("expense", answer, thread_id=thread))
            assert (done["decision"], done["log"]) == (f"yes {number}", ["check", "ask", "pay"])

    def busy_worker(thread):
        """The worker that began this thread's first node, once one has."""
        while not (calls := cluster.calls(thread)):
            assert time.time() < began + 60 + count, "the fleet stands still"
            time.sleep(0.01)
        whole = [worker for worker in cluster.alive() if worker not in cuts]
        return next((worker for worker in whole if worker.pid == calls[0][1]), whole[0])

    def wreak():
        cuts.append(frozen := busy_worker(threads[count // 10]))
        frozen.process.send_signal(signal.SIGSTOP)
        thaw_at = time.monotonic() + 10
        try:
            cluster.worker()
            cuts.append(killed := busy_worker(threads[count // 5]))
            killed.stop()
            cluster.worker()
            busy_worker(threads[count * 2 // 5])
            cluster.postgres.restart(crash=True)
            time.sleep(max(0, thaw_at - time.monotonic()))
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        busy_worker(threads[count * 3 // 5])
        cluster.temporal.restart()

    async def main():
        async with Fleet(temporal=cluster.temporal.address, db=cluster.db) as fleet:
            approvals = (approve(fleet, *each) for each in enumerate(threads))
            await asyncio.gather(asyncio.to_thread(wreak), *approvals)

    asyncio.run(main())
    with PostgresSaver(cluster.db) as saver:
        assert {each.thread_id for each in saver.threads(status="done")} >= {*threads}
        for thread in threads:
            finished = finishing_times(saver, thread)
            for node, pid, at in cluster.timed_calls(thread):
                # A worker that was frozen on its way into a node cannot know; it only cannot write.
                assert float(at) < finished[node] or int(pid) == cuts[0].pid, (thread, node)
    return sum(len(cluster.calls(thread)) - 3 for thread in threads)


def finishing_times(saver, thread):
    """When the first checkpoint with each node's result was made."""
    return {
        node: datetime.fromisoformat(saved.checkpoint["ts"]).timestamp() + 0.001
        for saved in saver.list({"configurable": {"thread_id": thread}})
        for node in saved.checkpoint["channel_values"].get("log", ())
    }
