"""What other packages may use of `checkpoint`, beside its public names."""

from rotonda.checkpoint._backends.memory import MemoryBackend
from rotonda.checkpoint._backends.sql import SqlBackend
from rotonda.checkpoint._foreign.protocol import AbstractSaver
from rotonda.checkpoint._holding.process import is_dead, is_suspended, this_process
from rotonda.checkpoint._ledger import Ledger, keeper_of, ledger_of
from rotonda.checkpoint._rows.frames import Frames, task_label, unpack
from rotonda.checkpoint._rows.reader import LINK, Stored
from rotonda.checkpoint._rows.tasks import decode_task, encode_pending, kind_by_slot
from rotonda.checkpoint._rows.threads import changed_fields
from rotonda.checkpoint._rows.writer import StepWriter
from rotonda.checkpoint._tuples import WRITES_IDX_MAP
from rotonda.checkpoint._upkeep.halting import halt
from rotonda.checkpoint._upkeep.served import Served, is_plain, seal, unseal
from rotonda.checkpoint.serde._options import storage_options

__all__ = [
    "LINK",
    "WRITES_IDX_MAP",
    "AbstractSaver",
    "Frames",
    "Ledger",
    "MemoryBackend",
    "Served",
    "SqlBackend",
    "StepWriter",
    "Stored",
    "changed_fields",
    "decode_task",
    "encode_pending",
    "halt",
    "is_dead",
    "is_plain",
    "is_suspended",
    "keeper_of",
    "kind_by_slot",
    "ledger_of",
    "seal",
    "storage_options",
    "task_label",
    "this_process",
    "unpack",
    "unseal",
]
