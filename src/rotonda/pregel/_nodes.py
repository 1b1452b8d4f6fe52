"""What a node of a `Pregel` reads, does and writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple

from typing_extensions import Self

from rotonda._base.diagnostics import brief
from rotonda.channels.base import MISSING
from rotonda.types import CachePolicy, RetryPolicy, TimeoutPolicy


class ChannelWriteEntry(NamedTuple):
    """A write of `value`, or else of the node's result, through `mapper`. With `skip_none`, None is not written."""

    channel: str
    value: Any = MISSING
    skip_none: bool = False
    mapper: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class PregelNode:
    # A string: the node is given that one's bare value.
    channels: str | list[str] = field(default_factory=list)
    triggers: list[str] = field(default_factory=list)
    steps: tuple[Any, ...] = ()
    writes: tuple[ChannelWriteEntry, ...] = ()
    tags: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    retry_policy: tuple[RetryPolicy, ...] = ()
    cache_policy: CachePolicy | None = None
    timeout: TimeoutPolicy | None = None

    @property
    def reads(self) -> list[str]:
        return listed_channels(self.channels)


def listed_channels(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class NodeBuilder:
    """Describes a node of a `Pregel`. Each method returns the builder."""

    def __init__(self) -> None:
        self._node = PregelNode()

    def subscribe_only(self, channel: str) -> Self:
        """Run when this channel changes, with its value as the input."""
        if self._node.channels:
            raise ValueError(
                f"Cannot subscribe only to {channel!r}: the node already reads {self._node.channels!r}. "
                "Use subscribe_to() for each of them, and take a dict."
            )
        return self._with(channels=channel, triggers=[*self._node.triggers, channel])

    def subscribe_to(self, *channels: str, read: bool = True) -> Self:
        """Run when any of these changes. Unless `read` is false, the input is a dict with their values."""
        self.read_from(*channels if read else ())
        return self._with(triggers=[*self._node.triggers, *channels])

    def read_from(self, *channels: str) -> Self:
        """Add these to the input, without running when they change."""
        if isinstance(self._node.channels, str):
            raise ValueError(
                f"Cannot read or subscribe to more channels after subscribe_only({self._node.channels!r}). "
                "Use subscribe_to() in its place, and take a dict."
            )
        return self._with(channels=[*self._node.channels, *channels])

    def do(self, node: Any) -> Self:
        """Call this function, Runnable or graph, with the input or the result of the one before."""
        return self._with(steps=(*self._node.steps, node))

    def write_to(self, *channels: str | ChannelWriteEntry, **kwargs: Any) -> Self:
        """Write the result to these. A keyword writes its value instead, or what its function makes of the result."""
        entries = [ChannelWriteEntry(each) if isinstance(each, str) else each for each in channels]
        for entry in entries:
            if not isinstance(entry, ChannelWriteEntry):
                raise TypeError(
                    f"write_to() takes each channel's name as an argument, and got {brief(entry)}."
                )
        entries += [
            ChannelWriteEntry(name, mapper=given) if callable(given) else ChannelWriteEntry(name, given)
            for name, given in kwargs.items()
        ]
        return self._with(writes=(*self._node.writes, *entries))

    def meta(self, *tags: str, **metadata: Any) -> Self:
        """Add to the tags and metadata of the node's config."""
        return self._with(tags=(*self._node.tags, *tags), metadata={**self._node.metadata, **metadata})

    def add_retry_policies(self, *policies: RetryPolicy) -> Self:
        return self._with(retry_policy=(*self._node.retry_policy, *policies))

    def add_cache_policy(self, policy: CachePolicy) -> Self:
        return self._with(cache_policy=policy)

    def set_timeout(self, timeout: float | timedelta | TimeoutPolicy | None) -> Self:
        """Limit each attempt. The node must be async."""
        return self._with(timeout=TimeoutPolicy.coerce(timeout))

    def build(self) -> PregelNode:
        """The node as it is now. `Pregel` takes that, or the builder itself."""
        return self._node

    def _with(self, **changes: Any) -> Self:
        self._node = replace(self._node, **changes)
        return self
