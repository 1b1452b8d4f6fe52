"""Reaching Temporal."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from rotonda.fleet._workflows import NUDGE, workflow_id
from rotonda.server._runs import log

PATIENCE_SECONDS = 15.0
TASK_TIMEOUT = timedelta(seconds=4)  # what a frozen worker can cost a workflow

_LONGEST_NAME = 150  # a cluster may limit a workflow's id to 255 bytes


@dataclass
class Temporal:
    client: Client
    task_queue: str

    @classmethod
    async def connect(cls, address: str, task_queue: str, *, lazy: bool) -> Temporal:
        """The namespace, TLS and API key come from TEMPORAL_* variables, or from Temporal's own config file."""
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        return cls(await Client.connect(**config, lazy=lazy), task_queue)

    def task_queue_for(self, node_queue: str | None) -> str:
        return f"{self.task_queue}.{node_queue}" if node_queue else self.task_queue

    def id_for(self, kind: str, subject: str) -> str:
        if not (subject.isascii() and subject.isprintable() and len(subject) <= _LONGEST_NAME):
            subject = hashlib.sha256(ascii(subject).encode()).hexdigest()
        return workflow_id(self.task_queue, kind, subject)

    async def start(
        self, kind: str, subject: str, node_queue: str | None = None, *, priority: Priority = Priority.default
    ) -> None:
        """Open a workflow. One that is open already gets no more work from this."""
        await self._open(kind, subject, node_queue, None, priority)

    async def nudge(self, kind: str, subject: str, *, priority: Priority = Priority.default) -> None:
        """Have a worker look at a run or a timer now, whether or not its workflow is open."""
        await self._open(kind, subject, None, NUDGE, priority)

    async def nudge_if_open(self, kind: str, subject: str) -> None:
        with unless_missing():
            nudging = self.client.get_workflow_handle(self.id_for(kind, subject)).signal(NUDGE)
            await asyncio.wait_for(nudging, PATIENCE_SECONDS)

    async def _open(
        self, kind: str, subject: str, node_queue: str | None, signal: str | None, priority: Priority
    ) -> None:
        starting = self.client.start_workflow(
            kind,
            subject,
            id=self.id_for(kind, subject),
            task_queue=self.task_queue_for(node_queue),
            task_timeout=TASK_TIMEOUT,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=signal,
            priority=priority,  # which its activities inherit
        )
        await asyncio.wait_for(starting, PATIENCE_SECONDS)


async def or_later(telling: Awaitable[None], subject: str) -> None:
    """For what the tables hold already, so that the sweep makes up for a failure."""
    try:
        await telling
    except Exception as error:
        log.warning("Temporal did not hear of %r, so a worker will pass it on later: %r", subject, error)


@contextmanager
def unless_missing() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
