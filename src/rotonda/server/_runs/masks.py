"""Requests that send back what a reply showed masked."""

from __future__ import annotations

from typing import Any

from rotonda._secrets import MASK, unmask, unmask_update
from rotonda.server._data import jsonify
from rotonda.server._data.threads import ThreadView
from rotonda.server._data.vault import with_credentials
from rotonda.server._problems import Refusal
from rotonda.server._runs import states
from rotonda.server._runs.bodies import Json
from rotonda.server._runs.services import Services


def has_mask(value: Any) -> bool:
    """Quick, and also true of a text that merely contains one."""
    return MASK.encode() in jsonify.encode(value)


def restored(services: Services, new: Any, old: Any) -> Any:
    """`new`, with the values of `old` in the place of its masks."""
    return unmask(new, jsonify.plain(old), services.graphs.secret_keys, _refuse) if has_mask(new) else new


def restored_settings(services: Services, new: Json, old: Json) -> Json:
    """A change to a stored request, whose credentials were shown hidden too."""
    restored_keys: Json = restored(services, new, old)
    return with_credentials(restored_keys, old)


async def restore_request(services: Services, thread: ThreadView | None, request: Json) -> Json:
    """Its `input` and `command`, by the state and the questions at its `checkpoint`."""
    state = await states.state_of(services, thread, request.get("checkpoint")) if thread else None
    values, keys = jsonify.plain(state.values if state else {}), services.graphs.secret_keys
    questions = {pause.id: jsonify.plain(pause.value) for pause in state.interrupts} if state else {}
    command = dict(request.get("command") or {})
    if isinstance(update := command.get("update"), list):
        singles = [unmask_update({key: value}, values, keys, _refuse) for key, value in update]
        command["update"] = [[*pair] for single in singles for pair in single.items()]
    elif update:
        command["update"] = unmask_update(update, values, keys, _refuse)
    if "resume" in command:
        command["resume"] = unmask(command["resume"], questions, keys, _refuse)
    if goto := command.get("goto"):
        targets = goto if isinstance(goto, list) else [goto]
        command["goto"] = [unmask(target, {"input": values}, keys, _refuse) for target in targets]
    return {
        **request,
        "input": unmask_update(request.get("input"), values, keys, _refuse),
        "command": command or None,
    }


def _refuse(key: str) -> None:
    raise Refusal(
        422,
        f"{key!r} is {MASK!r}, which is how a secret is shown, and it is not clear which stored value it stands "
        "for. Leave it where it was shown, or send the real value. Nothing was changed.",
    )
