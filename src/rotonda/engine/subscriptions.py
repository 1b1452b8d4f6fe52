"""Plans that were built from channels: a node runs after each step that changes a key it subscribes to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rotonda.engine.state import Values, Writer

if TYPE_CHECKING:
    from rotonda.engine.plan import Plan
    from rotonda.engine.transition import Finished


def after_input(
    plan: Plan, values: Values, input: Writer, dropped: Sequence[str]
) -> tuple[Values, list[str]]:
    """The state and the nodes that run next. An input ends a step only if it drops the nodes that were due."""
    changed = _written_by([input])
    spent = {key for name in dropped if name in plan.nodes for key in plan.nodes[name].triggers}
    values = plan.keys.apply(
        plan.keys.consumed(values, spent), [input], is_step=bool(dropped), changed=changed
    )
    return values, _woken(plan, values, changed)


def after_step(
    plan: Plan, before: Values, ran: Sequence[Finished], values: Values | None, is_step: bool
) -> tuple[Values, list[str]]:
    """Likewise. If the `values` after the tasks are given, each key that they wrote counts as changed."""
    keys, changed = plan.keys, _written_by(ran)
    spent = {key for task in ran for key in task.node.triggers}
    if values is None:
        values = keys.apply(keys.consumed(before, spent), ran, changed=changed)
    else:
        values = keys.consumed(values, spent - changed)
    woken = _woken(plan, values, changed)
    if not woken and is_step and keys.channels:
        woken = _woken(plan, values, keys.finish(values))
    return values, woken


def _written_by(writers: Sequence[Writer]) -> set[str]:
    return {key for writer in writers for key, _ in writer.writes or ()}


def _woken(plan: Plan, values: Values, changed: Iterable[str]) -> list[str]:
    return sorted({name for key in changed if key in values for name in plan.subscribers.get(key, ())})
