"""What the engine and a saver hand each other, as live Python values."""

from rotonda._records.ids import checkpoint_id, digest, interrupt_id, task_id
from rotonda._records.notes import Amounts, Asked, Marks, Notes, Signature
from rotonda._records.steps import (
    CALLS,
    UNNAMED,
    Call,
    Kind,
    Saved,
    Source,
    Status,
    Step,
    Target,
    TaskRecord,
    ThreadChange,
    Write,
    handler_id,
    id_in,
    send_slot,
)

__all__ = [
    "CALLS",
    "UNNAMED",
    "Amounts",
    "Asked",
    "Call",
    "Kind",
    "Marks",
    "Notes",
    "Saved",
    "Signature",
    "Source",
    "Status",
    "Step",
    "Target",
    "TaskRecord",
    "ThreadChange",
    "Write",
    "checkpoint_id",
    "digest",
    "handler_id",
    "id_in",
    "interrupt_id",
    "keeping",
    "send_slot",
    "task_id",
]
