"""Routes that read one thread's history. None needs the graph's code.

A program may have given a thread any id, so these take one with a slash too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastapi import Response

from rotonda import observe
from rotonda._secrets import MASK
from rotonda.errors import DecryptionError, NotInHistoryError
from rotonda.observe._face import in_full, stored_shape
from rotonda.server._http import replies
from rotonda.server._http.routes.common import Call, Reader, new_router
from rotonda.server._problems import Refusal
from rotonda.server._runs.bodies import Id, Json, Limit

router = new_router("history")


async def _answer(call: Call, thread_id: str, read: Callable[[Any], Any]) -> Response:
    await call.thread(thread_id)
    try:
        return await call.services.call(lambda: call.reply(observe.to_json(read(call.services.saver))))
    except NotInHistoryError as error:
        raise Refusal(404, str(error)) from None
    except DecryptionError:
        raise Refusal(
            422, "This thread is encrypted. Start the server with its key in ROTONDA_ENCRYPTION_KEY."
        ) from None


@router.get("/threads/{thread_id}/trail", response_model=observe.Trail)
async def get_trail(
    call: Reader, thread_id: str, limit: Limit = 100, before: Id | None = None, replies: bool = True
) -> Response:
    """The newest steps of all branches, with their whole subgraphs. `earlier` is the `before` of the next page.

    Only the roles that read every thread get an error's `frames`, and a call's `reply` and `request`.
    `replies=false` leaves those two out, and is much faster.
    """

    def read(saver: Any) -> observe.Trail:
        sees_all = _sees_all(call)
        trail = observe.trail(
            saver,
            thread_id,
            limit=limit,
            before=before,
            forks=True,
            subgraphs="whole",
            replies=sees_all and replies,
        )
        return trail if sees_all else _without_frames(trail)

    return await _answer(call, thread_id, read)


def _sees_all(call: Call) -> bool:
    return call.caller.role in ("viewer", "admin")


def _without_frames(trail: observe.Trail) -> observe.Trail:
    def bare(visit: observe.Visit) -> observe.Visit:
        tries = tuple(replace(each, frames=()) for each in visit.tries)
        return replace(visit, frames=(), tries=tries, subgraphs=tuple(map(_without_frames, visit.subgraphs)))

    steps = (replace(step, visits=tuple(map(bare, step.visits))) for step in trail.steps)
    return replace(trail, steps=tuple(steps))


@router.get("/threads/{thread_id}/calls", response_model=list[observe.Call])
async def get_calls(call: Reader, thread_id: str, at: Id | None = None) -> Response:
    """The model and tool calls of the step that ends at a checkpoint, and of an unfinished one that starts there."""

    def read(saver: Any) -> list[observe.Call]:
        trail = observe.trail(saver, thread_id, at, limit=1, subgraphs=False, replies=_sees_all(call))
        return [made for step in trail.steps for visit in step.visits for made in visit.calls]

    return await _answer(call, thread_id, read)


@router.get("/threads/{thread_id}/shape", response_model=replies.Shape | None)
async def get_shape(call: Reader, thread_id: str, at: Id | None = None) -> Response:
    """The name, version, nodes and edges of the graph that wrote a checkpoint, by default the latest."""
    return await _answer(call, thread_id, lambda saver: in_full(stored_shape(saver, thread_id, at)))


@router.get("/threads/{thread_id}/diff", response_model=replies.Diff)
async def get_diff(call: Reader, thread_id: str, new: Id | None = None, old: Id | None = None) -> Response:
    """The state at `new`, by default the latest, and how it differs from `old`, by default its parent.

    `inputs` has what the `Send`s of either checkpoint gave their tasks, by task id.
    """

    def read(saver: Any) -> Json:
        found, secret = observe.diff(saver, thread_id, old=old, new=new), call.services.graphs.secret_keys
        # A change names its key in its path, where the masking of replies would not look.
        changes = [
            change if secret.isdisjoint(change.path) else replace(change, old=MASK, new=MASK)
            for change in found.changes
        ]
        return {
            "checkpoint_id": found.new.checkpoint_id,
            "values": found.new.values,
            "changes": changes,
            "inputs": {task: send.arg for task, send in {**found.old.sends, **found.new.sends}.items()},
        }

    return await _answer(call, thread_id, read)


@router.get("/threads/{thread_id}/blame", response_model=replies.Blame | None)
async def get_blame(call: Reader, thread_id: str, key: str, at: Id | None = None) -> Response:
    """The last step up to `at` that set a key, or null."""

    def read(saver: Any) -> Json | None:
        if (found := observe.blame(saver, thread_id, key, at)) is None:
            return None
        return {
            name: getattr(found, name)
            for name in ("checkpoint_id", "step", "created_at", "node", "nodes", "how")
        }

    return await _answer(call, thread_id, read)
