"""Which of the thread protocol's events a reader wants."""

from typing import Annotated

import msgspec
from pydantic import AfterValidator, Field

from rotonda.server._runs.bodies import Body
from rotonda.server._runs.thread_events import GRAPH_MODES

_CHANNELS = (*GRAPH_MODES, "lifecycle", "input")


class _Params(msgspec.Struct):
    namespace: list[str]
    data: msgspec.Raw
    node: str | None = None  # these three are of messages
    message_id: str | None = None
    task: str | None = None


class Heading(msgspec.Struct):
    """An event whose data stays unread."""

    seq: int
    method: str
    params: _Params


heading_of = msgspec.json.Decoder(Heading).decode


def _channel(name: str) -> str:
    if name not in _CHANNELS and not (name.startswith("custom:") and name != "custom:"):
        raise ValueError(f"there is no such channel; choose from {', '.join(_CHANNELS)} and custom:NAME")
    return name


class Subscription(Body):
    channels: Annotated[list[Annotated[str, AfterValidator(_channel)]], Field(min_length=1, max_length=100)]
    namespaces: Annotated[list[list[str]], Field(max_length=1000, default_factory=list)]
    depth: Annotated[int, Field(ge=0)] | None = None
    since: Annotated[int, Field(ge=0, lt=2**53)] = 0

    def wants(self, event: Heading) -> bool:
        channel = event.method.partition(".")[0]
        if channel == "custom" and channel not in self.channels:
            channel += f":{msgspec.json.decode(event.params.data).get('name')}"
        return (
            event.seq > self.since
            and channel in self.channels
            and any(self._covers(prefix, event.params.namespace) for prefix in self.namespaces or [[]])
        )

    def _covers(self, prefix: list[str], namespace: list[str]) -> bool:
        """A node's bare name stands for all its tasks."""
        below = len(namespace) - len(prefix)
        return 0 <= below <= (below if self.depth is None else self.depth) and all(
            wanted in (part, part.partition(":")[0]) for wanted, part in zip(prefix, namespace, strict=False)
        )
