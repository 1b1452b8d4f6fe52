"""The graphs that a server runs, each with the server's checkpointer and store."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeAlias

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda.graph._face import UNNAMED, CompiledGraph, StateGraph
from rotonda.server._problems import Refusal
from rotonda.server._runs import cut_off_text
from rotonda.server._runs.factories import Access, Factory

Graph: TypeAlias = CompiledGraph[Any, Any, Any, Any]


class Graphs:
    """Each source is a graph, a builder, or a factory that is called with the config of every use.

    A program stores threads under the name that it compiled a graph with, so that name stands for the id too.
    """

    def __init__(self, sources: Mapping[str, Any], saver: Any, store: Any) -> None:
        self._lock = threading.Lock()
        self.ids = list(sources)
        self.elsewhere: set[str] = set()  # those that only a fleet's workers have
        self.secret_keys: frozenset[str] = frozenset()  # of all graphs, since any may run on any thread
        self._services = {"checkpointer": saver, "store": store}
        self._factories = {name: Factory(made, store) for name, made in sources.items() if _is_factory(made)}
        self._aliases = _aliases_of(sources)
        self.names = [*self.ids, *self._aliases]  # that their threads may be stored under
        self.ready = {
            name: self._attach(name, made) for name, made in sources.items() if name not in self._factories
        }

    def __contains__(self, name: object) -> bool:
        return name in self.ready or name in self._factories or name in self._aliases

    def id_of(self, name: str) -> str:
        return self._aliases.get(name, name)

    def names_of(self, graph_id: str) -> list[str]:
        return [graph_id, *(name for name, served in self._aliases.items() if served == graph_id)]

    def add_secret_keys(self, keys: Iterable[str]) -> None:
        with self._lock:
            self.secret_keys = self.secret_keys.union(keys)

    def knows_secrets_of(self, graph_id: str | None) -> bool:
        """Not of a graph that is served elsewhere, or of one that a factory has yet to make."""
        return graph_id in self.ready or graph_id in self._aliases

    def check(self, graph_id: str, status: int = 404) -> None:
        if graph_id not in self and graph_id not in self.elsewhere:
            known = f"It has {listed(self.ids)}." if self.ids else "It was started without graphs."
            raise Refusal(
                status, f"This server has no graph {graph_id!r}.{did_you_mean(graph_id, self.ids)} {known}"
            )

    def check_stored(self, name: str) -> None:
        """For the name that a thread is stored under."""
        if self.ids and name not in self and name not in self.elsewhere:
            raise Refusal(
                422,
                f"This server has no graph {name!r}, which the thread belongs to. It has {listed(self.ids)}. "
                f"If it is one of them, serve it under that id too, as in {name}=MODULE:GRAPH.",
            )
        self.check(name, 422)

    @asynccontextmanager
    async def open(
        self,
        graph_id: str,
        config: Mapping[str, Any] | None = None,
        access: Access = "threads.read",
        context: Any = None,
    ) -> AsyncIterator[Graph]:
        if graph_id in self._aliases:  # its thread keeps the name, so that its program still finds it
            yield self.ready[self._aliases[graph_id]].copy({"name": graph_id})
            return
        if graph_id in self.ready:
            yield self.ready[graph_id]
            return
        self.check(graph_id)
        factory = self._factories[graph_id]
        async with AsyncExitStack() as stack:
            made = await asyncio.to_thread(factory, config or {}, access, context)  # it may block
            if inspect.isawaitable(made):
                made = await made
            if hasattr(made, "__aenter__"):
                made = await stack.enter_async_context(made)
            elif hasattr(made, "__enter__"):
                made = stack.enter_context(made)
            yield self._attach(graph_id, made)

    def _attach(self, graph_id: str, made: Any) -> Graph:
        graph = made.compile() if isinstance(made, StateGraph) else made
        if not isinstance(graph, CompiledGraph):
            kind = type(graph)
            raise TypeError(
                f"{graph_id!r} is a {kind.__module__}.{kind.__name__}, not a Rotonda graph. Serve a compiled "
                "graph, a StateGraph, or a function that returns one."
            )
        self.add_secret_keys(graph.secret_keys)
        graph = graph.copy({**self._services, "name": graph_id})
        cut_off_text.key_of(graph)  # so that a wrong one stops the start
        return graph


def _aliases_of(sources: Mapping[str, Any]) -> dict[str, str]:
    """The id for each name that only one graph has."""
    names = {
        graph_id: made.stored_name for graph_id, made in sources.items() if isinstance(made, CompiledGraph)
    }
    uses = Counter([*names.values(), *sources, UNNAMED])
    return {name: graph_id for graph_id, name in names.items() if uses[name] == 1}


def _is_factory(source: Any) -> bool:
    return callable(source) and not isinstance(source, CompiledGraph | StateGraph)
