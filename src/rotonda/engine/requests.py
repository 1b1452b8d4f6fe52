"""A request to a model as texts, and the short form in which a graph with `keep_requests` stores it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from rotonda._base.likeness import likeness_of_texts, text_of
from rotonda._base.optional import is_model_class
from rotonda._records import TaskRecord
from rotonda._secrets import names_credential
from rotonda.engine.call_book import REQUEST

_DELIVERY = frozenset({"stream", "streaming", "stream_options", "stream_usage", "timeout", "max_retries"})
_SENT = ("name", "role", "tool_calls", "invalid_tool_calls", "tool_call_id", "status", "additional_kwargs")
_STATE, _CALL = "state", "call"


class Prompt(NamedTuple):
    """All that decides a reply, as text that a person can read."""

    model: str
    texts: Sequence[str]  # the settings, then each message
    composed: Collection[int]  # those that the node made, and so may hold fresh times and UUIDs


def settings_text(settings: Mapping[str, Any]) -> str:
    """Without credentials, and without what only says how the reply is delivered."""
    wanted = {name: value for name, value in settings.items() if value is not None and name not in _DELIVERY}
    return _as_text(_without_credentials(wanted))


def message_text(message: Any) -> str:
    """Of a message object, or of a dict as the providers' APIs take it."""
    if type(message) is dict:
        role, content = message.get("role"), message.get("content")
        more = {name: value for name, value in message.items() if name not in ("role", "content")}
    elif "content" in (fields := getattr(message, "__dict__", {})):
        role, content = fields.get("type"), fields["content"]
        more = {name: fields[name] for name in filter(fields.get, _SENT)}
    else:
        return _as_text(message)
    if type(content) is not str:
        more["content"], content = content, ""
    return f"{role} {_as_text(more)}\n{content}" if more else f"{role}\n{content}"


def _as_text(value: Any) -> str:
    try:
        return _JSON.encode(value).decode()
    except (TypeError, ValueError, RecursionError):  # a key that is no text, or half a character
        return text_of(value)


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: item if type(item) is str else _without_credentials(item)
            for name, item in value.items()
            if not (type(item) is str and _is_credential(name))
        }
    return [*map(_without_credentials, value)] if isinstance(value, (list, tuple)) else value


@lru_cache(maxsize=1024)
def _is_credential(name: Any) -> bool:
    return isinstance(name, str) and names_credential(name)


@lru_cache(maxsize=256)
def _schema_of(kind: Any) -> Any:
    return kind.model_json_schema()


_JSON = msgspec.json.Encoder(
    order="sorted", enc_hook=lambda value: _schema_of(value) if is_model_class(value) else text_of(value)
)


# Each request repeats the conversation so far, so a stored one points at what is stored anyway.


def packed(
    texts: Sequence[str], values: Mapping[str, Any], earlier: Mapping[str, Sequence[str]]
) -> list[Any]:
    """Texts, and `[source, name, start, stop]` for runs of them in a list of the state or in an `earlier` request."""
    sources = {(_CALL, slot): request for slot, request in earlier.items()}
    for key, value in values.items():
        if type(value) is list and value and (type(value[0]) is dict or hasattr(value[0], "content")):
            sources[_STATE, key] = [*map(message_text, value)]
    places = {
        text: (*name, at) for name, source in sources.items() for at, text in [*enumerate(source)][::-1]
    }
    parts: list[Any] = []
    for text in texts:
        last = parts[-1] if parts and type(parts[-1]) is list else None
        if last and [*sources[last[0], last[1]][last[3] : last[3] + 1]] == [text]:
            last[3] += 1
        else:
            parts.append([*place, place[2] + 1] if (place := places.get(text)) else text)
    return parts


def requests_of(records: Iterable[TaskRecord], values: Mapping[str, Any]) -> dict[str, list[str]]:
    """The kept requests of a step's calls, by slot. `values` is the state that the step began with."""
    found: dict[str, list[str]] = {}
    kept = [record for record in records if record.writes and record.writes[0][0] == REQUEST]
    for record in sorted(kept, key=lambda record: record.started + record.seconds):
        texts: list[str] = []
        for part in (record.writes or ())[0][1]:
            if type(part) is str:
                texts.append(part)
            elif part[0] == _CALL:
                texts += found.get(part[1], [])[part[2] : part[3]]
            elif type(source := values.get(part[1])) is list:
                texts += map(message_text, source[part[2] : part[3]])
        if record.call and likeness_of_texts(texts, (), ()).exact == record.call.exact:  # else it was edited
            found[record.slot] = texts
    return found
