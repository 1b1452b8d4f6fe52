"""What the engine and a saver hand each other, as live Python values."""

from rotonda._records.ids import checkpoint_id, digest, interrupt_id, task_id
from rotonda._records.steps import (
    UNNAMED,
    Saved,
    Source,
    Status,
    Step,
    Target,
    TaskRecord,
    ThreadChange,
    Write,
)

__all__ = [
    "UNNAMED",
    "Saved",
    "Source",
    "Status",
    "Step",
    "Target",
    "TaskRecord",
    "ThreadChange",
    "Write",
    "checkpoint_id",
    "digest",
    "interrupt_id",
    "task_id",
]
