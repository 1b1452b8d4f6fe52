"""`rotonda run`, `resume`, `fork`, `wake` and `recover`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from rotonda._secrets import without_inputs
from rotonda.cli import _options as shared
from rotonda.cli._output import NEGATIVE, Refusal, counted, print_json, say
from rotonda.cli._sources import (
    existing,
    explained,
    graph_with_saver,
    known,
    names_of,
    with_id,
)
from rotonda.errors import InvalidUpdateError

if TYPE_CHECKING:
    from rotonda.checkpoint.base import Thread

_EXITS = "Exits with 0 if the run ends, 1 if it fails, and 3 if it is left paused."


def _run_options(command: shared.F) -> shared.F:
    options: list[Callable[[Any], Any]] = [
        click.option(
            "--answer", "answers", multiple=True, help="For the next pause: JSON or text. May be repeated."
        ),
        click.option("--ask/--no-ask", default=None, help="Ask at a pause.  [default: in a terminal]"),
        click.option("--by", metavar="WHO", help="Who answers, for the history."),
        shared.call_options,
        shared.database_options,
        click.option("--quiet", "-q", is_flag=True, help="Print no progress."),
        shared.reveal_option,
        shared.json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _attend(graph: Any, target: str, thread: str, db: str | None, options: dict[str, Any]) -> Any:
    from rotonda.cli._attendant import Attendant

    return Attendant(graph, target, thread, db, **options)


@click.command(epilog=_EXITS)
@shared.graph_argument
@click.argument("input", type=shared.Json(), default="{}")
@click.option("--thread", metavar="ID", help="By default a new one.")
@_run_options
def run(
    target: str, input: Any, thread: str | None, db: str | None, schema: str | None, **options: Any
) -> None:
    """Run a graph, and ask at its pauses.

    GRAPH is module:name or file.py:name, after ID= if a server has it under that id. INPUT is JSON,
    @file.json, or - for standard input. The thread is kept in --db, or else in the graph's own database, or
    else in rotonda.db, which is made if need be.
    """
    with graph_with_saver(target, db, schema, create=True) as graph:
        thread = thread or os.urandom(4).hex()
        graph = _for_thread(graph, target, graph.checkpointer.thread(thread))
        _attend(graph, target, thread, db, options).run(input)


@click.command(epilog=_EXITS)
@shared.graph_argument
@shared.thread_argument()
@click.argument("answer", required=False)
@click.option("--id", "pause_id", metavar="ID", help="The pause that ANSWER is for, if several wait.")
@_run_options
def resume(
    target: str,
    thread: str,
    answer: str | None,
    pause_id: str | None,
    db: str | None,
    schema: str | None,
    **options: Any,
) -> None:
    """Answer a pause, or continue a run that failed or was cut off.

    ANSWER is JSON, or else text.
    """
    if pause_id and answer is None:
        raise click.UsageError("--id says which pause an ANSWER is for, and there is no ANSWER.")
    with graph_with_saver(target, db, schema, write=True) as graph:
        graph = _for_thread(graph, target, existing(graph.checkpointer, thread))
        _attend(graph, target, thread, db, options).resume(answer, pause_id)


def _for_thread(graph: Any, target: str, thread: Thread | None) -> Any:
    """The graph under the thread's name for it, so that a server still knows the thread afterwards."""
    from rotonda.graph._face import is_unnamed

    if thread is None or thread.graph in (None, graph.name) or is_unnamed(thread.graph):
        return graph
    if thread.graph not in names_of(graph, target):
        raise Refusal(
            f"Thread {thread.thread_id!r} belongs to the graph {thread.graph!r}, and this one is {graph.name!r}. "
            f"If they are the same, give GRAPH as {with_id(target, str(thread.graph))}."
        )
    return graph.copy({"name": thread.graph})


@click.command(epilog=_EXITS)
@shared.graph_argument
@shared.thread_argument()
@shared.at_option("--at", "at", "Go on from after this step or checkpoint.", required=True)
@click.option(
    "--set", "values", type=shared.Pair(), multiple=True, help="An update, through the key's reducer."
)
@click.option(
    "--as-node", metavar="NODE", help="Route the update as this node's.  [default: the last to run]"
)
@click.option("--to", "copy", metavar="NEW_THREAD", help="Work on a copy, and leave THREAD as it is.")
@_run_options
def fork(
    target: str,
    thread: str,
    at: int | str,
    values: tuple[tuple[str, Any], ...],
    as_node: str | None,
    copy: str | None,
    db: str | None,
    schema: str | None,
    **options: Any,
) -> None:
    """Run a thread again from an earlier step, with changes.

    The nodes after that step do run again, side effects included. The old branch stays in the history.
    """
    from rotonda.observe import state_at

    with graph_with_saver(target, db, schema, write=True) as graph, explained(InvalidUpdateError, ValueError):
        graph = _for_thread(graph, target, existing(graph.checkpointer, thread))
        start = state_at(graph, thread, at)
        if start.namespace:
            raise Refusal(f"Checkpoint {at} is a subgraph's. Name a step of the outermost graph.")
        for key, _ in values:
            known(key, graph.plan.keys.writable, "The graph has no key")
        if as_node:
            known(as_node, graph.plan.nodes, "The graph has no node")
        if copy:
            graph.checkpointer.copy_thread(thread, copy)
        attendant = _attend(graph, target, copy or thread, db, options)
        attendant.fork(start.checkpoint_id, dict(values), as_node)


def _upkeep_options(command: shared.F) -> shared.F:
    return shared.graph_argument(shared.call_options(shared.database_options(shared.json_option(command))))


@click.command()
@_upkeep_options
def wake(**options: Any) -> None:
    """Continue the threads whose deadline or timer is due.

    It can run from cron, and on several machines at once. Exits with 1 if a thread failed.
    """
    _continue_all("awake_due", "due", **options)


@click.command()
@_upkeep_options
def recover(**options: Any) -> None:
    """Continue the runs whose process died.

    Exits with 1 if a thread failed.
    """
    _continue_all("arecover", "cut off", **options)


def _continue_all(
    method: str,
    why: str,
    target: str,
    config: Any,
    context: Any,
    db: str | None,
    schema: str | None,
    as_json: bool,
) -> None:
    from rotonda.cli._watching import Watcher

    with graph_with_saver(target, db, schema, write=True) as graph:
        outcomes = Watcher().run(getattr(graph, method)(config, context=context), "Continuing threads")
        statuses = {name: getattr(graph.checkpointer.thread(name), "status", "deleted") for name in outcomes}
    errors = {name: repr(outcome) for name, outcome in outcomes.items() if isinstance(outcome, Exception)}
    if graph.secret_keys:
        errors = {name: without_inputs(text) for name, text in errors.items()}
    if as_json:
        print_json(
            [{"thread_id": name, "status": statuses[name], "error": errors.get(name)} for name in outcomes]
        )
    else:
        for name, status in statuses.items():
            say(f"{name}: {status} {errors.get(name, '')}".strip(), "red" if name in errors else None)
        say(f"{counted(len(outcomes), 'thread')} {why}, {len(errors) or 'none'} failed.")
    sys.exit(NEGATIVE if errors else 0)
