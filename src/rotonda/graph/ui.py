"""Generative UI: a node names a component and its props, and a front end draws it."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias
from uuid import uuid4

from typing_extensions import TypedDict

from rotonda._base.context import current_task
from rotonda.config import get_config

__all__ = [
    "AnyUIMessage",
    "RemoveUIMessage",
    "UIMessage",
    "delete_ui_message",
    "push_ui_message",
    "ui_message_reducer",
]


class UIMessage(TypedDict):
    type: Literal["ui"]
    id: str
    name: str
    props: dict[str, Any]
    metadata: dict[str, Any]


class RemoveUIMessage(TypedDict):
    type: Literal["remove-ui"]
    id: str


AnyUIMessage: TypeAlias = UIMessage | RemoveUIMessage


def push_ui_message(
    name: str,
    props: dict[str, Any],
    *,
    id: str | None = None,
    metadata: dict[str, Any] | None = None,
    message: Any = None,
    state_key: str | None = "ui",
    merge: bool = False,
) -> UIMessage:
    """From a node, put a component on the `custom` stream now, and write it to `state_key` unless None.

    It replaces the one with the same `id` or, with `merge`, adds to that one's props. `message` is the chat
    message that it belongs to.
    """
    current_task("push_ui_message()")
    config = get_config()
    about = {
        "merge": merge,
        "run_id": config.get("run_id"),
        "tags": config.get("tags"),
        "name": config.get("run_name"),
        **(metadata or {}),
    }
    if message is not None:
        about["message_id"] = message.get("id") if isinstance(message, dict) else message.id
    shown = UIMessage(type="ui", id=id or str(uuid4()), name=name, props=props, metadata=about)
    _send("push_ui_message()", shown, state_key)
    return shown


def delete_ui_message(id: str, *, state_key: str | None = "ui") -> RemoveUIMessage:
    """From a node, take the component with this `id` off the screen and out of the state."""
    removal = RemoveUIMessage(type="remove-ui", id=id)
    _send("delete_ui_message()", removal, state_key)
    return removal


def _send(caller: str, event: AnyUIMessage, state_key: str | None) -> None:
    task = current_task(caller)
    task.runtime.stream_writer(event)
    if state_key:
        task.push(state_key, event)


def ui_message_reducer(
    left: list[AnyUIMessage] | AnyUIMessage, right: list[AnyUIMessage] | AnyUIMessage
) -> list[AnyUIMessage]:
    """The reducer of a list of components: a new id is appended, a known one replaced, merged or removed."""
    shown: dict[str, Any] = {each["id"]: each for each in (left if isinstance(left, list) else [left])}
    for event in right if isinstance(right, list) else [right]:
        old = shown.get(event["id"])
        if event["type"] == "remove-ui":
            if old is None:
                raise ValueError(
                    f"Attempting to delete an UI message with an ID that doesn't exist ({event['id']!r}). "
                    "Use the id that push_ui_message() returned."
                )
        elif old and event.get("metadata", {}).get("merge"):
            event = {**event, "props": {**old.get("props", {}), **event["props"]}}
        shown[event["id"]] = event  # a removal keeps its place, in case the component comes back
    return [each for each in shown.values() if each["type"] != "remove-ui"]
