"""Writes to a saver as the engine does, without a graph."""

import time

from rotonda._records import Step, TaskRecord, ThreadChange, checkpoint_id
from rotonda.checkpoint._holding.commits import write
from rotonda.checkpoint._ledger import ledger_of

NO_METADATA = {}


def task(node, **writes):
    return TaskRecord(node, node, list(writes.items()), done=True)


def step_after(parent, values, *, source="loop", next=(), ran=(), metadata=NO_METADATA):
    parent_id, number = (parent.id, parent.number + 1) if parent else (None, 0)
    return Step(
        checkpoint_id(parent_id),
        parent_id,
        number,
        source,
        time.time(),
        values,
        next,
        {},
        (),
        ran,
        metadata,
        {},
        {},
    )


class Run:
    """Holds a thread, and goes on from its newest checkpoint or from the one named `at`."""

    def __init__(self, saver, thread_id="t", *, namespace="", at=None, lease=None):
        self.lease = lease or ledger_of(saver).try_lease(thread_id)
        self.journal = self.lease.journal(namespace)
        self.saved = self.journal.load(at)
        self.step = self.saved and self.saved.step

    def add(self, values, **fields):
        step = step_after(self.step, values, **fields)
        self.changed = set(self.journal.add(step))
        self.step = step
        return step

    def commit(self, values, **fields):
        step = self.add(values, **fields)
        self.journal.flush()
        return step

    def end(self, status="done", *interrupts, **change):
        write(self.lease.backend, self.journal.flushing(ThreadChange(status, interrupts, **change), True))


def save(saver, *states, thread_id="t", status="done"):
    run = Run(saver, thread_id)
    steps = [run.add(values) for values in states]
    run.end(status)
    return steps


def history(saver, thread_id="t", namespace="", **options):
    return list(ledger_of(saver).read(thread_id, namespace, **options))


def states(saver, thread_id="t", namespace="", **options):
    """Oldest first."""
    return [saved.step.values for saved in reversed(history(saver, thread_id, namespace, **options))]
