"""A run as a subgraph of another: its namespace, and what it inherits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rotonda.engine._run import Run

if TYPE_CHECKING:
    from rotonda.engine._task import Task


def nest(run: Run, caller: Task) -> None:
    """Make `run` a subgraph of the task that calls it, with that run's services."""
    outer = caller.run
    keeps_state = run.saver is True
    namespace = lasting(caller.namespace) if keeps_state else caller.namespace
    number = caller.count("subgraphs") if keeps_state else caller.number_call()
    call = f"{caller.scope[1:]}.{number}".strip(".").removesuffix(".0")
    run.namespace = namespace if call == "0" else f"{namespace}|{call}"
    run.parents = {**outer.parents, outer.namespace: caller.checkpoint_id}
    run.configurable = {**run.configurable, "checkpoint_ns": run.namespace}
    run.saver = None if run.saver is False else nearest_saved(outer).saver
    run.store = run.store if outer.store is None else outer.store
    run.cache = run.cache if outer.cache is None else outer.cache
    run.user_context, run.control, run.durability = outer.user_context, outer.control, outer.durability
    run.observers = [inner for observer in outer.observers if (inner := observer.nested(run))]


def nearest_saved(run: Run) -> Run:
    """`checkpointer=False` holds for one graph, and not for the subgraphs that it calls."""
    return run if run.saver or not run.parent else nearest_saved(run.parent.run)


def lasting(namespace: str) -> str:
    """What is the same in every step that makes this call: `a:<id>|1|b:<id>` gives `a|1|b`."""
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))


def without_ids(namespace: str) -> str:
    """The node names of a namespace: `a:<id>|1|b:<id>` gives `a|b`."""
    return "|".join(
        part.partition(":")[0] for part in namespace.split("|") if ":" in part or not _is_call(part)
    )


def _is_call(part: str) -> bool:
    return part.replace(".", "").replace("/", "").isdigit()
