"""A recorded thread against today's code."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from typing_extensions import Self, TypedDict, Unpack

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda.constants import START
from rotonda.observe._history import At, History
from rotonda.observe._judging import Compare, Judge
from rotonda.observe._live import Account, LiveThread
from rotonda.observe._player import Player
from rotonda.observe._results import Replay
from rotonda.observe._retake import Setting
from rotonda.usage import Budget

_DEEPEST = 20  # of the subgraphs that a node is looked for in


class Options(TypedDict, total=False):
    """The keyword arguments that all ways of replaying share."""

    run: Collection[str]
    compare: Compare
    min_score: float
    live: bool
    budget: Budget | None
    cache: str | os.PathLike[str] | None
    config: Any
    context: Any
    reveal: bool


def replay(
    graph: Any,
    thread_id: str,
    at: At = None,
    *,
    saver: Any = None,
    progress: Callable[[int], object] | None = None,
    **options: Unpack[Options],
) -> Replay:
    """Take each recorded step again with `graph`, on its recorded state, and stop at the first that differs.

    Routers and reducers run. Nodes do not, unless they are in `run`, and nothing is written.

    Args:
        saver: where the thread is, if not in the graph's checkpointer.
        run: the nodes that run today's code. Their calls and questions get their recorded results.
        compare: what must stay the same beside the route: "state", nothing more ("route"), a list of keys, or
            a function of the old and the new `ReplayedStep` whose score must reach `min_score`, 0.5 by default.
        live: send the model requests that have no record. Tools and tasks are never called.
        budget, cache: for `live`, a `Budget`, and a SQLite file that keeps the replies.
        config, context: what nodes and routers are given.
        progress: called with the number of steps done.
    """
    with Replayer(graph, saver, **options) as replayer:
        return replayer.thread(thread_id, at, progress)


class Replayer(ExitStack):
    """What the replays of many threads share. They may run side by side."""

    def __init__(
        self,
        graph: Any,
        saver: Any,
        *,
        run: Collection[str] = (),
        compare: Compare = "state",
        min_score: float = 0.5,
        live: bool = False,
        budget: Budget | None = None,
        cache: str | os.PathLike[str] | None = None,
        config: Any = None,
        context: Any = None,
        reveal: bool = False,
    ) -> None:
        super().__init__()
        if not hasattr(graph, "plan"):
            raise TypeError(
                f"replay() needs a compiled graph, not a {type(graph).__name__}. Pass a saver as saver=."
            )
        if not live and (budget or cache):
            raise ValueError("budget= and cache= are for a replay that sends requests, with live=True.")
        self.graph, self.saver, self._reveal = graph, saver or graph.checkpointer, reveal
        graphs = dict(_graphs_in(graph, ()))
        keys = dict.fromkeys(key for each in graphs.values() for key in each.plan.keys.writable)
        chosen = _chosen(graphs, [run] if isinstance(run, str) else run)
        self._setting = Setting(
            chosen, Judge(compare, min_score, keys), config or {}, context, self._wait, {}
        )
        self.account = Account(budget, cache, getattr(self.saver, "serde", None)) if live else None
        self._loop: Any = None
        self._starting = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def thread(
        self, thread_id: str, at: At = None, progress: Callable[[int], object] | None = None
    ) -> Replay:
        return self._play(
            History(self.saver or self.graph, thread_id, self._reveal), self._setting, at, progress
        )

    def saved_thread(self, saver: Any, thread_id: str, masked: Collection[str]) -> Replay:
        """One from a file, which was saved to test that a fault is gone."""
        setting = self._setting._replace(masked=masked, retries_failure=True)
        return self._play(History(saver, thread_id), setting, None, None)

    def _play(
        self, history: History, setting: Setting, at: At, progress: Callable[[int], object] | None
    ) -> Replay:
        rows, last = history.find(at)
        if rows.namespace:
            raise ValueError(f"Checkpoint {at!r} is a subgraph's. Name one of the outermost graph.")
        live = LiveThread(self.account, history.thread_id) if self.account else None
        is_estimate = bool(self.account and self.account.estimate is not None)
        return Player(history, setting, live, progress, is_estimate).replay(self.graph, rows, last)

    def _wait(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """All async code runs on one loop, since a client's connections belong to the loop that opened them."""
        import asyncio

        with self._starting:
            if self._loop is None:
                loop = self._loop = asyncio.new_event_loop()
                (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
                self.callback(loop.close)
                self.callback(thread.join)
                self.callback(loop.call_soon_threadsafe, loop.stop)
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


def _graphs_in(graph: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield path, graph
    for name in graph.plan.nodes if len(path) < _DEEPEST else ():
        if inner := graph._subgraph(name):
            yield from _graphs_in(inner, (*path, name))


def _chosen(graphs: dict[tuple[str, ...], Any], names: Collection[str]) -> dict[tuple[str, ...], set[str]]:
    """The nodes to run, by the path of their graph. A node that is a graph stands for all of its own."""
    nodes = {
        (*path, name): node
        for path, graph in graphs.items()
        for name, node in graph.plan.nodes.items()
        if name != START and not node.is_handler
    }
    graph_nodes = {path for path, node in nodes.items() if path in graphs and hasattr(node.source, "plan")}
    chosen: dict[tuple[str, ...], set[str]] = {}
    for name in names:
        found = [path for path in nodes if _ends_with(path, name.split("|"))]
        if not found:
            known = ["|".join(path) for path in nodes]
            hint = did_you_mean(name, [*known, *(path[-1] for path in nodes)])
            raise ValueError(f"The graph has no node {name!r} to run.{hint} It has {listed(known)}.")
        for path in found:  # which grows
            if path in graph_nodes:
                found += [inner for inner in nodes if inner[:-1] == path]
            else:
                chosen.setdefault(path[:-1], set()).add(path[-1])
    return chosen


def _ends_with(path: Sequence[str], end: Sequence[str]) -> bool:
    return [*path[-len(end) :]] == end
