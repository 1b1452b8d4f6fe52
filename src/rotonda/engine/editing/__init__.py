"""`update_state`: adding checkpoints by hand. An edit changes values, not work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rotonda._records import Marks, ThreadChange
from rotonda.constants import END
from rotonda.engine import payloads
from rotonda.engine._recorder import attach
from rotonda.engine.answers import waiting
from rotonda.engine.drivers import Job
from rotonda.engine.eager.meeting import close_up
from rotonda.engine.editing.amending import amend
from rotonda.engine.editing.as_node import VALUES_ONLY, as_input, as_nodes, beside_waiting, drop_waiting
from rotonda.engine.editing.branches import among_branches
from rotonda.engine.editing.draft import Draft
from rotonda.engine.run import Run
from rotonda.engine.snapshots import Place
from rotonda.engine.standing import finished, stand_at
from rotonda.errors import InvalidUpdateError
from rotonda.types import StateUpdate

__all__ = ["VALUES_ONLY", "edit"]


def edit(run: Run, place: Place, supersteps: Sequence[Sequence[StateUpdate]]) -> Job[dict[str, Any]]:
    """Add one checkpoint for each superstep, all or none of them. Returns the config of the last."""
    if not supersteps or not all(supersteps):
        raise ValueError(
            f"No {'updates' if supersteps else 'supersteps'} provided: there is nothing to apply."
        )
    run.namespace = place.namespace
    try:
        recorder = yield from attach(run)
        saved = yield from recorder.load(place.checkpoint_id)
        if place.checkpoint_id and saved is None:
            raise InvalidUpdateError(
                f"Thread {place.thread_id!r} has no checkpoint {place.checkpoint_id!r}. "
                "Take a config from get_state_history(), or leave checkpoint_id out to use the latest."
            )
        stand_at(run, saved)
        if saved:
            recorder.parents = run.parents = saved.step.parents
            kept: Any = saved.step.marks
            run.mark({name: kept[name] for name in ("caller", "within", "delivered") if name in kept})  # type: ignore[arg-type]
        is_head = not saved or (saved.is_newest and not saved.closed)
        draft = Draft(run, recorder, is_head)
        for updates in supersteps:
            yield from _superstep(draft, [StateUpdate(*update) for update in updates])
        recorder.opening = ThreadChange("done", graph=run.graph.stored_name, version=run.marks.get("version"))
        if (thread := recorder.lease.thread) and (thread.status == "done" or not is_head):
            recorder.opening.input_digest = ""  # what follows is no part of the call before it
        pauses = [*waiting(run.records.values()).values()]
        stays = thread and supersteps[-1][0][1:2] == (VALUES_ONLY,) and thread.status
        yield from recorder.close(stays or ("interrupted" if run.at.next else "done"), pauses)
    finally:
        run.ended = True
        if run.recorder:
            yield from run.recorder.release()
    assert run.step is not None
    return payloads.address(place.thread_id, run.namespace, run.step, run.step.id)


def _superstep(draft: Draft, updates: list[StateUpdate]) -> Job[None]:
    special = next(
        (update for update in updates if update.as_node in (END, "__input__", "__copy__", VALUES_ONLY)),
        None,
    )
    if special and len(updates) > 1:
        raise InvalidUpdateError(
            f"Cannot apply multiple updates in one superstep with as_node={special.as_node!r}."
        )
    if special is None and len(updates) > 1 and not all(update.as_node for update in updates):
        raise InvalidUpdateError("as_node is required when applying multiple updates in one superstep.")
    run = draft.run
    is_ahead = run.has_branches and finished(draft.plan, run.at, run.records)
    coming = {None, *(unit.node for unit in run.flow().open.values())} if is_ahead else ()
    is_among = is_ahead and all(update.as_node in coming for update in updates)
    if is_ahead and not is_among and updates[0].as_node != "__copy__":
        close_up(run)
    if is_among:
        yield from among_branches(draft, updates)
        if not run.flow().open:
            close_up(run)
    elif special is None:
        yield from as_nodes(draft, updates) if updates[0].as_node else amend(draft, updates[0].values)
    elif special.as_node == "__copy__":
        yield from _copy(draft, special.values)
    elif special.as_node == "__input__":
        as_input(draft, special.values)
    elif special.as_node == VALUES_ONLY:
        yield from beside_waiting(draft, special.values)
    elif special.values is None:
        drop_waiting(draft)
    else:
        raise InvalidUpdateError("as_node=END drops the waiting tasks, and takes no values. Pass None.")
    if draft.run.step:
        draft.made[draft.run.step.id] = draft.run.step
    draft.is_head = True


def _copy(draft: Draft, updates: Any) -> Job[None]:
    run = draft.run
    if run.step is None:
        raise InvalidUpdateError(f"Cannot copy a non-existent checkpoint: thread {run.thread_id!r} has none.")
    marks: Marks = {"copy_of": run.step.id}
    run.step = replace(run.step, id=run.step.parent_id) if run.step.parent_id else None  # a sibling
    run.move_to("fork", replace(run.at, edited=None), marks=marks)
    draft.is_head = True
    if isinstance(updates, list) and updates:
        yield from _superstep(draft, [StateUpdate(*update) for update in updates])
