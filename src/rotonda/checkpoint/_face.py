"""What other packages may use of `checkpoint`, beside its public names."""

from rotonda.checkpoint._backends.memory import MemoryBackend
from rotonda.checkpoint._backends.sql import SqlBackend
from rotonda.checkpoint._holding.commits import Sharing, Writing, write, write_together
from rotonda.checkpoint._holding.process import is_dead, is_suspended, this_process
from rotonda.checkpoint._ledger import PUT_METHODS, Journal, Lease, Ledger, ledger_of
from rotonda.checkpoint._rows.frames import Frames, task_label, unpack
from rotonda.checkpoint._rows.reader import LINK, Stored
from rotonda.checkpoint._rows.tasks import decode_task, encode_pending, kind_by_slot
from rotonda.checkpoint._rows.threads import changed_fields
from rotonda.checkpoint._rows.writer import StepWriter
from rotonda.checkpoint._upkeep.halting import halt
from rotonda.checkpoint._upkeep.served import Served, is_plain, seal, unseal
from rotonda.checkpoint.serde._options import storage_options

__all__ = [
    "LINK",
    "PUT_METHODS",
    "Frames",
    "Journal",
    "Lease",
    "Ledger",
    "MemoryBackend",
    "Served",
    "Sharing",
    "SqlBackend",
    "StepWriter",
    "Stored",
    "Writing",
    "changed_fields",
    "decode_task",
    "encode_pending",
    "halt",
    "is_dead",
    "is_plain",
    "is_suspended",
    "kind_by_slot",
    "ledger_of",
    "seal",
    "storage_options",
    "task_label",
    "this_process",
    "unpack",
    "unseal",
    "write",
    "write_together",
]
