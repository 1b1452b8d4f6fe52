"""Work on all of a graph's threads: waking those that are due, recovering, and checking before a deploy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rotonda._base import clock
from rotonda._base.diagnostics import listed, warn
from rotonda.engine.drivers import Driver, Job, blocking, sync
from rotonda.engine.plan import Program
from rotonda.engine.run import Run, Settings
from rotonda.engine.snapshots import require_saver
from rotonda.engine.standing import stand_at
from rotonda.engine.subgraphs import lasting, latest_label
from rotonda.errors import ThreadBusyError
from rotonda.graph import _calls, _config
from rotonda.graph._naming import is_unnamed
from rotonda.types import ThreadProblem

if TYPE_CHECKING:
    from rotonda.checkpoint.base import Thread
    from rotonda.graph._calls import Graph, Options

UNFINISHED = ("running", "interrupted", "failed")


def _listable(saver: Any) -> Any:
    from rotonda.checkpoint._face import ledger_of

    ledger_of(require_saver(saver))  # refuses one that was written for LangGraph
    return saver


def wake_due(graph: Graph, config: Any, driver: Driver, options: Options) -> Job[dict[str, Any]]:
    now = clock.now()

    def is_due(thread: Thread) -> bool:
        return thread.wake_at is not None and thread.wake_at <= now

    return _continue_each(graph, config, driver, options, is_due, due_by=now)


def recover(graph: Graph, config: Any, driver: Driver, options: Options) -> Job[dict[str, Any]]:
    def was_cut_off(thread: Thread) -> bool:
        return thread.status == "running"

    return _continue_each(graph, config, driver, options, was_cut_off, status="running", held=False)


def _continue_each(
    graph: Graph, config: Any, driver: Driver, options: Options, still: Callable[[Thread], bool], **query: Any
) -> Job[dict[str, Any]]:
    """`still` is asked again under the lease, so that of several callers only one runs a thread."""
    saver = _listable(graph.checkpointer)
    outcomes: dict[str, Any] = {}

    def only_if(thread: Thread) -> bool:
        return still(thread) and thread.graph == graph.stored_name

    for thread in (yield blocking(lambda: _threads_of(graph, saver, **query))):
        if thread.graph != graph.stored_name:
            outcomes[thread.thread_id] = ValueError(
                f"Thread {thread.thread_id!r} was left alone: this graph has no name, so it cannot tell whether the "
                f"thread, of {thread.graph!r}, is its own. If it is, continue it with invoke(None, config). "
                "Give each graph a name, with compile(name=...)."
            )
            continue
        stored = _config.merge({"configurable": dict(thread.metadata)}, config)
        own = _config.merge(stored, {"configurable": {"thread_id": thread.thread_id}})
        given: Any = {"busy_timeout": 0, **options, "_only_if": only_if}
        run = _calls.prepare(graph, None, own, driver, graph.plan.output, given)
        try:
            yield from _calls.job_of(run, None)
        except ThreadBusyError:
            continue
        except Exception as error:
            outcomes[thread.thread_id] = error
        else:
            if run.step:
                outcomes[thread.thread_id] = _calls.result_of(run, "v1")
    return outcomes


def _threads_of(graph: Graph, saver: Any, **query: Any) -> list[Thread]:
    """Those that may be its own. An earlier version of a graph with no name stored them under another."""
    if graph.is_named:
        return [*saver.threads(graph=graph.name, **query)]
    return [thread for thread in saver.threads(**query) if is_unnamed(thread.graph)]


def check_threads(graph: Graph, saver: Any) -> list[ThreadProblem]:
    threads = _threads_of(graph, _listable(saver), status=UNFINISHED)
    found = [problem_of(graph, saver, thread.thread_id) for thread in threads]
    if not found:
        _warn_of_other_names(graph, saver)
    return [*filter(None, found)]


def _warn_of_other_names(graph: Graph, saver: Any) -> None:
    newest = saver.threads(status=UNFINISHED, newest_first=True, limit=1000)
    if names := sorted({thread.graph for thread in newest} - {None, graph.name}):
        warn(
            f"check_threads() checked nothing: no unfinished thread is of the graph {graph.name!r}, but there are "
            f"some of {listed(names)}. A server stores threads under the id that it serves a graph by. If these "
            f"are this graph's, compile it with that name, as in compile(name={names[0]!r})."
        )


def problem_of(graph: Graph, saver: Any, thread_id: str) -> ThreadProblem | None:
    """Why the graph could not continue this thread, if it could not."""
    try:
        _try_to_continue(graph, saver, thread_id, "")
    except Exception as error:
        return ThreadProblem(thread_id, f"{type(error).__name__}: {error}")
    return None


def _try_to_continue(graph: Program, saver: Any, thread_id: str, namespace: str) -> None:
    """Do all that a run does before it calls a node, in this graph and the subgraphs that are under way."""
    from rotonda.checkpoint._face import keeper_of

    for saved in keeper_of(saver, {}).read(thread_id, namespace, limit=1):
        run = Run(graph, {"configurable": {"thread_id": thread_id}}, None, sync, Settings(graph))
        stand_at(run, saved)
        run.check_nodes_exist()
        for slot, name, send, _ in run.scheduled:
            if slot in run.records and run.records[slot].done:
                continue
            if send is None and not run.has_branches:
                run.plan.nodes[name].view.read(run.at.values)
            if run.step and (inner := graph._subgraph(name)):
                path = f"{namespace}|{run.step.known_as(slot, name)}:{run.step.task_id(slot)}".lstrip("|")
                path += latest_label(
                    run.step.task_id(slot), run.records.get(slot), [*run.calls.get(slot, ())]
                )
                _try_to_continue(
                    inner, saver, thread_id, lasting(path) if inner.checkpointer is True else path
                )
