"""How a node steers its run: commands, sends, pauses and overwrites."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, Literal, NamedTuple

from typing_extensions import TypeVar

from rotonda._base.context import current_task
from rotonda._base.optional import loaded
from rotonda.types._policies import TimeoutPolicy

Destination = TypeVar("Destination", default=Any)
Answer = TypeVar("Answer", default=Any)


class Send:
    """Run `node` in the next step with `arg` as its input, in place of the state."""

    __slots__ = ("arg", "node", "timeout")

    def __init__(
        self, node: str, arg: Any, *, timeout: float | timedelta | TimeoutPolicy | None = None
    ) -> None:
        self.node = node
        self.arg = arg
        self.timeout = None if timeout is None else TimeoutPolicy.coerce(timeout)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Send) and self._parts() == other._parts()

    def __hash__(self) -> int:
        return hash(self._parts())

    def __repr__(self) -> str:
        timeout = f", timeout={self.timeout!r}" if self.timeout else ""
        return f"Send(node={self.node!r}, arg={self.arg!r}{timeout})"

    def _parts(self) -> tuple[Any, ...]:
        return self.node, self.arg, self.timeout


class _ToolOutput:
    """Holds the place of LangChain's `ToolOutputMixin` among the bases of `Command`."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Command(Generic[Destination], _ToolOutput):
    """An update, where to go next, and the answer to a pause: any of them, in one value."""

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: Send | Sequence[Send | Destination] | Destination = ()

    def __post_init__(self) -> None:
        # A LangChain tool turns its result into text unless it is a ToolOutputMixin. Importing
        # that class costs more than all of Rotonda, so it becomes a base once the program has it.
        if Command.__bases__[-1] is _ToolOutput and (
            mixin := loaded("langchain_core.messages.tool", "ToolOutputMixin")
        ):
            Command.__bases__ = (*Command.__bases__[:-1], mixin)

    def __repr__(self) -> str:
        given = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        return f"Command({', '.join(f'{name}={value!r}' for name, value, default in given if value is not default)})"


@dataclass
class Interrupt(Generic[Answer]):
    """A question that a paused node is asking."""

    value: Any
    id: str = "placeholder-id"
    response_schema: dict[str, Any] | None = field(default=None, kw_only=True)
    deadline: float | None = field(default=None, kw_only=True, repr=False)  # Unix time
    is_timer: bool = field(default=False, kw_only=True, repr=False)  # from `sleep()`: nobody can answer it
    # The id of the question before it changed.
    replaces: str | None = field(default=None, kw_only=True, repr=False)
    approvers: tuple[str, ...] | None = field(default=None, kw_only=True, repr=False)
    requesters: tuple[str, ...] = field(default=(), kw_only=True, repr=False)  # who may not, of those

    @property
    def interrupt_id(self) -> str:
        return self.id


@dataclass(slots=True)
class Overwrite:
    """As a key's update: replace its value, and bypass its reducer."""

    value: Any
    type: Literal["__overwrite__"] = "__overwrite__"


NO_DEFAULT: Any = ...


class Question(NamedTuple):
    """The arguments of one `interrupt()` call."""

    value: Any
    response_schema: Any = None
    deadline: datetime | timedelta | float | None = None
    default: Any = NO_DEFAULT
    escalate_to: str | None = None
    is_timer: bool = False
    key: Any = None
    approvers: tuple[str, ...] | None = None


def interrupt(
    value: Any,
    *,
    response_schema: Any = None,
    deadline: datetime | timedelta | float | None = None,
    default: Any = NO_DEFAULT,
    escalate_to: str | None = None,
    key: Any = None,
    approvers: Collection[str] | None = None,
) -> Any:
    """Pause the run and show `value` to the caller, who answers with `Command(resume=...)`.

    On resume the node starts again from its top, and this call returns the answer. With a type as
    `response_schema` the answer is validated and converted; a dict is shown to the caller as JSON schema.

    An answer counts for the question that was shown: if `value` has changed by then, the run pauses again. Fresh
    times and UUIDs are no change. With a `key`, that alone identifies the question.

    Once a `deadline` has passed, counted from the first asking, this call returns `default`, or the run
    goes to the node `escalate_to` instead of along this node's edges, or else it raises `DeadlinePassedError`.

    A server takes an answer only from the `approvers`, who are identities or groups, and never from whoever
    asked for the run.
    """
    if approvers is not None and (
        isinstance(approvers, str) or not approvers or not all(isinstance(name, str) for name in approvers)
    ):
        raise TypeError(f"approvers= takes a list of one or more identities or groups, not {approvers!r}.")
    named = None if approvers is None else tuple(sorted(approvers))
    fallbacks = (default is not NO_DEFAULT) + (escalate_to is not None)
    if fallbacks > (deadline is not None):
        raise TypeError(
            "interrupt() takes either default= or escalate_to=, and only together with deadline=."
        )
    return current_task("interrupt()").ask(
        Question(value, response_schema, deadline, default, escalate_to, key=key, approvers=named)
    )


def answered_by() -> str | None:
    """Who gave the answer that `interrupt()` last returned in this node. None if nobody signed it, or it expired."""
    return current_task("answered_by()").answered_by()


def sleep(until: datetime | timedelta | float) -> None:
    """Pause the run until a date, or for a span or a number of seconds, with no process waiting.

    `graph.wake_due()` continues it. As after `interrupt()`, the node then starts again from its top.
    """
    current_task("sleep()").ask(Question(None, deadline=until, default=None, is_timer=True))
