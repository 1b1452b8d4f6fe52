"""Reading a state schema: its keys, and how each one takes writes."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, get_origin, get_type_hints

from rotonda._base.hints import annotations_of, signature, unwrapped
from rotonda._base.optional import is_model_class
from rotonda.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel, LastValue
from rotonda.channels.base import MISSING
from rotonda.constants import ROOT
from rotonda.engine.state import View
from rotonda.graph._aliases import Path, constructor, paths_of
from rotonda.managed.is_last_step import Managed
from rotonda.types import Secret


@dataclass(slots=True)
class Schema:
    kind: Any
    channels: dict[str, BaseChannel] = field(default_factory=dict)
    managed: dict[str, Managed] = field(default_factory=dict)
    secret: set[str] = field(default_factory=set)
    defaults: dict[str, Callable[[], Any]] = field(default_factory=dict)  # of reducer keys, as declared
    aliases: dict[str, list[Path]] = field(default_factory=dict)

    @property
    def is_bare(self) -> bool:
        return ROOT in self.channels

    def __contains__(self, key: str) -> bool:
        """Programs ask `key in builder.schemas[builder.state_schema]`."""
        return key in self.channels

    def view(self) -> View:
        is_record = isinstance(self.kind, type) and not issubclass(self.kind, dict) and not self.is_bare
        managed = {key: marker.compute for key, marker in self.managed.items()}
        model = constructor(self.kind, self.aliases) if is_record else None
        return View(dict.fromkeys(self.channels), self.is_bare, model, managed)


def has_keys(kind: Any) -> bool:
    """Whether `kind` is a class that declares state keys, rather than a bare type such as `list`."""
    kind = get_origin(kind) or kind
    return isinstance(kind, type) and any(annotations_of(base) for base in kind.__mro__)


def read_schema(kind: Any) -> Schema:
    schema = Schema(kind)
    if get_origin(kind) is Annotated or not has_keys(kind):
        hints = {ROOT: kind}
    else:
        schema.kind = get_origin(kind) or kind
        hints = _hints(schema.kind)
    for key, hint in hints.items():
        bare, extras = unwrapped(hint)
        if paths := paths_of(schema.kind, key, extras):
            schema.aliases[key] = paths
        if any(map(_is_secret, extras)):  # input is also shown as it was given, under an alias
            schema.secret.update([key], ([step for step in path if type(step) is str][-1] for path in paths))
        marker = _marker(key, bare, [extra for extra in extras if not _is_secret(extra)])
        if isinstance(marker, Managed):
            schema.managed[key] = marker
            continue
        marker.key = key
        schema.channels[key] = marker
        if isinstance(marker, BinaryOperatorAggregate) and (default := _default(schema.kind, key)):
            schema.defaults[key] = default
    return schema


def _hints(kind: type) -> dict[str, Any]:
    if is_model_class(kind) and kind.__pydantic_complete__:  # type: ignore[attr-defined]
        return {
            name: Annotated[(info.annotation, *info.metadata)] if info.metadata else info.annotation
            for name, info in kind.model_fields.items()  # type: ignore[attr-defined]
        }
    hints = resolve_hints(kind)
    names = getattr(kind, "model_fields", hints) if is_model_class(kind) else hints
    return {name: hints[name] for name in names if ClassVar not in (hints[name], get_origin(hints[name]))}


def resolve_hints(kind: type) -> dict[str, Any]:
    """Annotations that are strings may name what was defined in a function that is still running."""
    names: dict[str, Any] = {}
    while True:
        try:
            return get_type_hints(kind, localns=names or None, include_extras=True)
        except NameError as error:
            name = error.name or ""
            found = _in_calling_frames(name) if name not in names else MISSING
            if found is MISSING:
                raise NameError(
                    f"The state schema {kind.__name__} uses the name {name!r}, which is not defined when the "
                    "graph is built. Import or define it at module level, not under TYPE_CHECKING."
                ) from error
            names[name] = found


def _in_calling_frames(name: str) -> Any:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if not frame.f_globals.get("__name__", "").startswith("rotonda.") and name in frame.f_locals:
            return frame.f_locals[name]
    return MISSING


def _is_secret(extra: Any) -> bool:
    return extra is Secret or isinstance(extra, Secret)


def _marker(key: str, hint: Any, extras: list[Any]) -> BaseChannel | Managed:
    """What a key's annotation asks for. Of several reducers or channels, the last counts."""
    for extra in reversed(extras):
        if isinstance(extra, Managed):
            return extra
        if isinstance(extra, BaseChannel):
            channel = copy.copy(extra)
            if isinstance(channel, DeltaChannel):
                channel.typ = hint
            return channel
        if isinstance(extra, type) and issubclass(extra, BaseChannel):
            return extra(hint)
    for extra in reversed(extras):
        if callable(extra) and _is_reducer(key, extra, is_last=extra is extras[-1]):
            return BinaryOperatorAggregate(hint, extra)
    return LastValue(hint)


def _is_reducer(key: str, candidate: Callable[..., Any], is_last: bool) -> bool:
    try:
        declared = signature(candidate)
    except ValueError:  # built in, such as max
        return not isinstance(candidate, type)
    try:
        declared.bind(None, None)
    except TypeError:
        if is_last:
            raise ValueError(
                f"Invalid reducer signature for {key!r}: expected (a, b) -> c, got {declared}. "
                "A reducer takes the key's value and a node's update, and returns the new value."
            ) from None
        return False
    return is_last or not isinstance(candidate, type)


def _default(kind: Any, key: str) -> Callable[[], Any] | None:
    """Makes the default that a dataclass or model declares for `key`. None is no starting value."""
    if is_model_class(kind):
        info = kind.model_fields[key]
        if (
            info.is_required()
            or info.default is None
            or getattr(info, "default_factory_takes_validated_data", False)
        ):
            return None
        return lambda: info.get_default(call_default_factory=True)
    declared = getattr(kind, "__dataclass_fields__", {}).get(key)
    if declared is None or declared.default is None:
        return None
    if declared.default_factory is not dataclasses.MISSING:
        return declared.default_factory  # type: ignore[no-any-return]
    return None if declared.default is dataclasses.MISSING else lambda: declared.default


def same_behaviour(one: BaseChannel, other: BaseChannel) -> bool:
    if type(one) is not type(other):
        return False
    reducers = [
        getattr(channel, "operator", None) or getattr(channel, "reducer", None) for channel in (one, other)
    ]
    # Annotations that are strings give a new lambda or partial each time that they are read.
    return reducers[0] == reducers[1] or all(
        getattr(r, "__name__", "<lambda>") == "<lambda>" for r in reducers
    )
