"""Reaching Temporal."""

from __future__ import annotations

import asyncio
import hashlib
from dataclasses import dataclass
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig

from rotonda.fleet._workflows import NUDGE

_PATIENCE_SECONDS = 15.0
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

    async def start(self, kind: str, subject: str, node_queue: str | None = None) -> None:
        """Open the workflow of a run or a node. One that is open already gets no more work from this."""
        await self._open(kind, subject, node_queue, None)

    async def nudge(self, kind: str, subject: str) -> None:
        """Have a worker look at a run, a timer or a cron now, whether or not its workflow is open."""
        await self._open(kind, subject, None, NUDGE)

    async def _open(self, kind: str, subject: str, node_queue: str | None, signal: str | None) -> None:
        name = subject
        if not (name.isascii() and name.isprintable() and len(name) <= _LONGEST_NAME):
            name = hashlib.sha256(ascii(subject).encode()).hexdigest()
        starting = self.client.start_workflow(
            kind,
            subject,
            id=f"{self.task_queue}/{kind.rpartition('.')[2]}/{name}",
            task_queue=self.task_queue_for(node_queue),
            task_timeout=timedelta(seconds=4),  # what a frozen worker can cost
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=signal,
        )
        await asyncio.wait_for(starting, _PATIENCE_SECONDS)
