"""What Rotonda raises and warns of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

__all__ = [
    "BudgetExceededError",
    "CorruptCheckpointError",
    "DeadlinePassedError",
    "DecryptionError",
    "EmptyChannelError",
    "EmptyInputError",
    "GraphBubbleUp",
    "GraphCheckError",
    "GraphDrained",
    "GraphInterrupt",
    "GraphRecursionError",
    "GraphVersionError",
    "InvalidUpdateError",
    "KeyReusedError",
    "LateAnswerError",
    "LeaseLostError",
    "MaxVisitsError",
    "MissingExtraError",
    "NodeCancelledError",
    "NodeError",
    "NodeTimeoutError",
    "NotInHistoryError",
    "ParentCommand",
    "RotondaWarning",
    "SerializationError",
    "StateTypeError",
    "StorageError",
    "StrictError",
    "ThreadBusyError",
    "UnknownInterruptError",
    "UnknownNodeError",
    "UnloadableValueError",
    "UnsteadyQuestionError",
]


class RotondaWarning(UserWarning):
    """A program is legal, and probably not what its author meant."""


class MissingExtraError(ImportError):
    """A feature needs a package that is not installed."""


# Mistakes in a graph or a call


class GraphRecursionError(RecursionError):
    """A run used up its `recursion_limit`."""


class MaxVisitsError(GraphRecursionError):
    """A node is due again after its `max_visits`, and there is nowhere to go instead."""

    def __init__(self, message: str, node: str = "") -> None:
        super().__init__(message)
        self.node = node


class GraphCheckError(ValueError):
    """`compile(strict=True)` refuses a graph. `findings` holds what `check()` gives."""

    def __init__(self, message: str, findings: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class InvalidUpdateError(Exception):
    """A node's result, or a step's writes together, cannot be applied to the state."""


class StrictError(InvalidUpdateError):
    """A node of a strict graph did what would otherwise be a warning. Its update was not applied."""


class StateTypeError(InvalidUpdateError, TypeError):
    """An input or update does not have the type that the state's schema declares."""


class UnknownNodeError(InvalidUpdateError, KeyError, ValueError):
    """A router, `goto`, `Send` or stored thread names a node or label that the graph lacks."""

    __str__ = Exception.__str__  # KeyError would show the message as a repr


class MissingThreadError(ValueError, KeyError):
    """A graph with a checkpointer was called without a `thread_id`."""

    __str__ = Exception.__str__


class EmptyInputError(Exception):
    """There is no input, and no earlier run to continue."""


class EmptyChannelError(Exception):
    """A channel was read before it had a value."""


class UnknownInterruptError(Exception):
    """A resume does not match the pauses that are pending. Nothing was written."""

    def __init__(
        self,
        message: str,
        *,
        reason: Literal["not_pending", "empty_map", "ambiguous"] = "not_pending",
        interrupt_ids: Sequence[str] = (),
        pending_ids: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.interrupt_ids = tuple(interrupt_ids)
        self.pending_ids = tuple(pending_ids)


class AmbiguousResumeError(UnknownInterruptError, RuntimeError):
    """One bare answer was given for several pending pauses."""


class LateAnswerError(UnknownInterruptError):
    """An answer arrived after its question's deadline."""


class DeadlinePassedError(TimeoutError):
    """Raised by `interrupt()`, inside the node, when its deadline has passed and it has no default."""


class UnsteadyQuestionError(RuntimeError):
    """A node asks something else each time that it runs, so no answer can count for its question."""


class GraphVersionError(RuntimeError):
    """A thread was written by a newer version of the graph, or its migration gave no state."""

    _is_too_new = False  # the first, which a fleet leaves to a newer worker


# Failures of a node


@dataclass(frozen=True, slots=True)
class NodeError:
    """What an error handler receives as its `error` argument."""

    node: str
    error: BaseException


class NodeTimeoutError(Exception):
    """One attempt of a node ran past its `TimeoutPolicy`."""

    def __init__(
        self,
        node: str,
        elapsed: float,
        *,
        kind: Literal["run", "idle"],
        idle_timeout: float | None = None,
        run_timeout: float | None = None,
    ) -> None:
        self.node = node
        self.elapsed = elapsed
        self.kind = kind
        self.idle_timeout = idle_timeout
        self.run_timeout = run_timeout
        self.timeout = run_timeout if kind == "run" else idle_timeout
        super().__init__(
            f"Node {node!r} exceeded its {kind} timeout of {self.timeout or 0:.3f}s after {elapsed:.3f}s. "
            "Raise the node's timeout, or give it a RetryPolicy."
        )


class NodeCancelledError(Exception):
    """A node raised `CancelledError` although nobody cancelled its run."""

    def __init__(self, node: str, message: str | None = None) -> None:
        super().__init__(
            message or f"Node {node!r} raised asyncio.CancelledError, but its run was not cancelled."
        )
        self.node = node


# Control flow that travels as an exception


class GraphBubbleUp(Exception):
    """Base of the signals that pass through a node on their way to the engine. Do not catch it."""


class GraphInterrupt(GraphBubbleUp):
    """Raised by `interrupt()`. `args[0]` holds the pauses."""

    def __init__(self, interrupts: Sequence[Any] = ()) -> None:
        super().__init__(interrupts)


class ParentCommand(GraphBubbleUp):
    """Carries a `Command` to the graph that it is meant for. `args[0]` holds it."""

    def __init__(self, command: Any, *more: Any) -> None:
        super().__init__(command, *more)

    @property
    def commands(self) -> tuple[Any, ...]:
        """There are several if tasks that ran side by side each sent one."""
        return self.args


class GraphDrained(GraphBubbleUp):
    """A run stopped between two steps because its `RunControl` asked. `None` as input continues it."""

    def __init__(self, reason: str = "shutdown") -> None:
        super().__init__(f"Graph drained: {reason}")
        self.reason = reason


class BudgetExceededError(GraphBubbleUp):
    """A `Budget` is spent. No retry or error handler takes this, and the thread can go on under a larger one."""

    def __init__(self, message: str, budget: str = "", limit: float = 0, spent: float = 0) -> None:
        super().__init__(message)
        self.budget = budget  # "steps", "tokens", "cost" or "seconds"
        self.limit = limit
        self.spent = spent


# Storage


class ThreadBusyError(RuntimeError):
    """Another run holds the thread."""


class KeyReusedError(ValueError):
    """The thread has taken other input under this idempotency key."""


class NotInHistoryError(LookupError):
    """A thread, checkpoint or step that was asked about is not stored."""


class LeaseLostError(ThreadBusyError):
    """Another run has taken the thread over, so this one can no longer write to it."""


class StorageError(RuntimeError):
    """A database could not be opened, read or written.

    `transient` is true if a later try may succeed: after a lost connection, a failover, a timeout, a busy
    database or a full disk.
    """

    transient: bool = False

    def __init__(self, *args: object, transient: bool = False) -> None:
        super().__init__(*args)
        self.transient = transient


class CorruptCheckpointError(StorageError):
    """Stored bytes are damaged."""


class DecryptionError(StorageError):
    """Stored data is encrypted, and the serializer lacks its key."""


class SerializationError(TypeError):
    """A value cannot be stored so that it comes back exactly."""

    key: str | None = None  # the state key that holds the value, if one does


class UnloadableValueError(StorageError):
    """A stored value needs a class that is not loaded, or no longer fits it."""
