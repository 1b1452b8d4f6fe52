"""Nodes with `queue=`, on a worker of that queue: one call of one node, as a task with no run around it."""

from __future__ import annotations

import asyncio
import logging
import time
from functools import partial
from typing import Any

from rotonda._codec import encode, encode_as
from rotonda._langchain import bridge, observe
from rotonda.engine.drivers import aio
from rotonda.engine.placing import visit
from rotonda.engine.run import Run, Settings
from rotonda.engine.streams import Streamer
from rotonda.engine.versions import rank
from rotonda.errors import GraphBubbleUp, SerializationError, StorageError
from rotonda.fleet._carriers import Carrier
from rotonda.fleet._claims import Claim
from rotonda.fleet._events import Relay
from rotonda.fleet._placing import Mail
from rotonda.fleet._runner import unless
from rotonda.fleet._shift import Shift
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._versions import TooOld, ever_more_slowly
from rotonda.fleet._watch import CALLS, Watch
from rotonda.fleet._workflows import AT_ONCE
from rotonda.graph._face import prepare
from rotonda.runtime import RunControl
from rotonda.server._runs import Graph, GraphLoop, Services, executing, log, runs, suspects
from rotonda.server._runs import Run as StoredRun

_POLL_SECONDS = 0.25
_LIVE_MODES = {"custom", "messages", "tools"}

_END = "UPDATE @fleet_nodes SET reply = ?, request = '' WHERE id = ? AND reply IS NULL"


class NodeRunner:
    def __init__(self, services: Services, temporal: Temporal, shift: Shift, queue: str) -> None:
        self._services = services
        self._shift = shift
        self._temporal = temporal
        self._queue = queue
        self._watch = Watch(services, _POLL_SECONDS, CALLS)
        self._graph_loop = GraphLoop()

    def close(self) -> None:
        self._watch.close()
        self._graph_loop.close()

    async def advance(self, name: str) -> float | None:
        """Answer calls as this carrier. Returns in how many seconds it needs a worker again, if it does."""
        carrier = Carrier.named(name)
        return await self._shift.take_on(
            name, carrier.run_id, carrier.current_call, partial(self._carry, carrier)
        )

    async def _carry(self, carrier: Carrier, claim: Claim, control: RunControl) -> float | None:
        services, spreading = self._services, None
        try:
            while not control.drain_requested:
                run = await services.read(runs.get, carrier.run_id)
                if not (
                    run
                    and run.is_active
                    and (call := await services.call(carrier.take, services, self._queue))
                ):
                    return None
                spreading = spreading or asyncio.create_task(
                    carrier.spread(services, self._temporal, self._queue)
                )
                call_id, attempt, frame = call
                mail, guilt = (
                    Mail(services, run.thread_id, call_id),
                    _guilt(services, claim, call_id, attempt),
                )
                try:
                    if not await self._answer(run, mail, attempt, guilt, frame):
                        break
                except TooOld as refusal:
                    log.warning("A node of run %s is left to another worker: %s", run.run_id, refusal.reason)
                    return ever_more_slowly(time.time() - run.updated_at)
            return AT_ONCE
        finally:
            if spreading:
                await spreading

    async def _answer(
        self, run: StoredRun, mail: Mail, attempt: int, guilt: Exception | None, frame: bytes
    ) -> bool:
        """False if the run has ended meanwhile, or another attempt has taken the call."""
        services = self._services
        relay = Relay(services, mail.call_id, attempt, "@fleet_nodes WHERE id")
        try:
            overruled = self._watch.until(mail.call_id, lambda now: now.attempt != attempt)
            work = self._reply(run, mail, guilt, frame, relay)
            reply = await unless(overruled, *self._graph_loop.launch(work))
        finally:
            await relay.close()
        if reply:
            await services.persist(lambda: services.call(_store, services, mail, reply))
        return bool(reply)

    async def _reply(
        self, stored: StoredRun, mail: Mail, guilt: Exception | None, frame: bytes, relay: Relay
    ) -> bytes:
        services, reply = self._services, dict[str, Any]()

        def publish(namespace: object, mode: str, data: Any) -> None:
            relay.publish(mode, mail.close_event(data))

        try:
            if guilt:
                raise guilt
            request, call = services.vault.open(stored.run_id, stored.request), mail.open(frame)
            config = executing.config_of(stored, request)
            async with services.graphs.open(
                stored.graph_id, config, "threads.create_run", request.get("context")
            ) as graph:
                run = _run_for(graph, call, config, request.get("context"))
                if modes := {mode.removesuffix("-tuple") for mode in request["stream_mode"]} & _LIVE_MODES:
                    run.watch(Streamer(run, modes, publish, False))
                if run.settings.bridge:
                    observe(run, None)
                await aio.drive(visit(run, call, reply))
            return encode_as(reply, f"What node {call['path'][-1]!r} returned")
        except (TooOld, asyncio.CancelledError):
            raise
        except (
            BaseException
        ) as error:  # this is not the main thread, so even a KeyboardInterrupt is the node's
            if executing.is_outage(services, error):
                raise
            if not isinstance(error, GraphBubbleUp):
                executing.log_error(services, logging.ERROR, f"A node of run {stored.run_id} failed.", error)
            reply.update(result=None, pushed=(), error=error)
        try:
            return encode(reply)
        except SerializationError as refusal:
            return encode(
                {**reply, "error": RuntimeError(f"{reply['error']!r} (not sent in full: {refusal})")}
            )


def _guilt(services: Services, claim: Claim, call_id: str, attempt: int) -> Exception | None:
    """Why the call is not tried again. The claim is its carrier's, which may have had other calls."""
    if (cut_off := min(attempt - 1, claim.total)) >= services.settings.max_run_attempts:
        return RuntimeError(f"This node was cut off {cut_off} times, and may be why.")
    return suspects.verdict(claim) if claim.head == call_id else None


def _store(services: Services, mail: Mail, reply: bytes) -> None:
    try:
        services.db.write([(_END, [(mail.close(reply), mail.call_id)])])
    except StorageError as error:
        if error.transient:
            raise
        services.db.write([(_END, [(mail.close(encode({"error": error})), mail.call_id)])])


def _run_for(root: Graph, call: dict[str, Any], config: dict[str, Any], context: Any) -> Run:
    path = call["path"]
    graph: Graph | None = root
    for name in path[:-1]:
        graph = graph and graph._subgraph(name)
    if graph and rank(call["version"]) > rank(graph.version):
        raise TooOld(f"{'|'.join(path)!r} is called by version {call['version']} of its graph.")
    if graph is None or path[-1] not in graph.plan.nodes:
        raise LookupError(
            f"This worker finds no node {'|'.join(path)!r} in {root.name!r}. Deploy a queue's workers first, "
            "and add a subgraph that has a node with queue= as a node itself."
        )
    outer = prepare(root, None, config, aio, root.plan.output, {"context": context})
    settings = Settings(graph, outer)
    settings.saver, settings.bridge = None, bridge(True)
    run = Run(graph, outer.config, None, aio, settings)
    run.count_spend(own=True)
    return run
