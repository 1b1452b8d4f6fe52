"""What the server stores. Times are Unix times, and a `request` is a text that the vault opens.

A saver deletes a thread's rows, and encrypts them anew, by the list in `server/upkeep.json`.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from rotonda._sql import Tables
from rotonda.server._data.table import Table

FORMAT = 1
ACTIVE = "status IN ('pending', 'running')"


class Assistant(Struct):
    assistant_id: str
    version: int
    graph_id: str
    name: str
    description: str | None
    owner: str | None  # None: everyone may use it
    metadata: dict[str, Any]
    request: str  # its config and context
    created_at: float
    updated_at: float


class ThreadEntry(Struct):
    """What the server knows of a thread beyond its checkpoints, which it may not have yet."""

    thread_id: str
    owner: str | None
    metadata: dict[str, Any]
    created_at: float
    updated_at: float
    ttl_minutes: float | None = None
    ttl_strategy: str | None = None
    expires_at: float | None = None


class Run(Struct):
    run_id: str
    thread_id: str
    assistant_id: str
    graph_id: str
    owner: str | None  # its thread's
    started_by: str | None
    metadata: dict[str, Any]
    request: str
    multitask_strategy: str
    temporary: bool  # its thread goes when it ends
    idempotency_key: str | None
    request_digest: str | None
    created_at: float
    updated_at: float
    start_at: float
    status: str = "pending"
    attempt: int = 0
    cancel: str | None = None  # "interrupt" or "rollback", once someone has asked
    outcome: str | None = None  # for the vault: its error, or the result of a temporary run

    @property
    def is_active(self) -> bool:
        return self.status in ("pending", "running")


class Answer(Struct):
    """The claim of one run to a pause."""

    thread_id: str
    interrupt_id: str
    run_id: str
    answered_by: str | None
    answered_at: float
    settled_at: float | None = None


class Cron(Struct):
    cron_id: str
    assistant_id: str
    thread_id: str | None
    owner: str | None
    schedule: str
    timezone: str | None
    enabled: bool
    end_time: float | None
    next_run_date: float | None
    metadata: dict[str, Any]
    request: str
    created_at: float
    updated_at: float


class Key(Struct):
    key_id: str
    identity: str
    role: str
    digest: str
    created_at: float
    revoked_at: float | None = None


class Delivery(Struct):
    """A webhook that its receiver has not yet accepted."""

    run_id: str
    thread_id: str
    request: str  # its URL and body
    due_at: float
    attempts: int = 0


class Tenant(Struct):
    """The server that carries out this database's runs, unless a fleet does."""

    seat: int  # always 1, so that there is one row at most
    token: str
    process: str
    beats: int = 0


class Announced(Struct):
    """What the question webhook was last told of a thread."""

    thread_id: str
    seen_at: float  # the thread's `updated_at`
    graph: str | None
    metadata: dict[str, Any]  # by the id of each open question, the checkpoint where it waited


class Spent(Struct):
    graph_id: str
    input_tokens: int
    output_tokens: int
    cost: float


class CutOffs(Struct):
    """How often a single server died while an unfinished run was in flight."""

    run_id: str
    attempt: int = 0  # the latest that is accounted for
    total: int = 0
    head: str | None = None  # of its thread, at the latest crash
    in_a_row: int = 0  # at that head
    alone: int = 0  # of those


assistants = Table("@server_assistants", Assistant)
assistant_versions = Table("@server_assistant_versions", Assistant, key_size=2)
thread_entries = Table("@server_threads", ThreadEntry)
runs = Table("@server_runs", Run)
answers = Table("@server_answers", Answer, key_size=2)
crons = Table("@server_crons", Cron)
keys = Table("@server_keys", Key)
outbox = Table("@server_outbox", Delivery)
tenants = Table("@server_tenant", Tenant)
announced = Table("@reports_announced", Announced)
spent = Table("@reports_spent", Spent)
cut_offs = Table("@queue_cut_offs", CutOffs)

_TIME = "DOUBLE PRECISION"
_TIMES = f"created_at {_TIME} NOT NULL, updated_at {_TIME} NOT NULL"
_ASSISTANT = f"""assistant_id TEXT NOT NULL, version BIGINT NOT NULL, graph_id TEXT NOT NULL, name TEXT NOT NULL,
    description TEXT, owner TEXT, metadata TEXT NOT NULL, request TEXT NOT NULL, {_TIMES}"""

TABLES = Tables(
    "server",
    FORMAT,
    [
        f"CREATE TABLE @server_assistants ({_ASSISTANT}, PRIMARY KEY (assistant_id))",
        f"CREATE TABLE @server_assistant_versions ({_ASSISTANT}, PRIMARY KEY (assistant_id, version))",
        f"""CREATE TABLE @server_threads (
            thread_id TEXT NOT NULL PRIMARY KEY, owner TEXT, metadata TEXT NOT NULL, {_TIMES},
            ttl_minutes {_TIME}, ttl_strategy TEXT, expires_at {_TIME})""",
        "CREATE INDEX rotonda_server_threads_by_age ON @server_threads (created_at)",
        "CREATE INDEX rotonda_server_library_threads_by_age ON @threads (created_at)",
        "CREATE INDEX rotonda_server_threads_by_owner ON @server_threads (owner, created_at)",
        "CREATE INDEX rotonda_server_threads_by_expiry ON @server_threads (expires_at) WHERE expires_at IS NOT NULL",
        f"""CREATE TABLE @server_runs (
            run_id TEXT NOT NULL PRIMARY KEY, thread_id TEXT NOT NULL, assistant_id TEXT NOT NULL,
            graph_id TEXT NOT NULL, owner TEXT, started_by TEXT, multitask_strategy TEXT NOT NULL,
            temporary BIGINT NOT NULL, idempotency_key TEXT, request_digest TEXT, {_TIMES},
            start_at {_TIME} NOT NULL, status TEXT NOT NULL, attempt BIGINT NOT NULL,
            cancel TEXT, metadata TEXT NOT NULL, outcome TEXT, request TEXT NOT NULL)""",
        "CREATE INDEX rotonda_server_runs_by_thread ON @server_runs (thread_id, created_at)",
        f"CREATE INDEX rotonda_server_runs_active ON @server_runs (thread_id, status) WHERE {ACTIVE}",
        "CREATE INDEX rotonda_server_runs_temporary ON @server_runs (updated_at) WHERE temporary = 1",
        "CREATE UNIQUE INDEX rotonda_server_runs_by_key ON @server_runs (idempotency_key)"
        " WHERE idempotency_key IS NOT NULL",
        f"""CREATE TABLE @server_answers (
            thread_id TEXT NOT NULL, interrupt_id TEXT NOT NULL, run_id TEXT NOT NULL, answered_by TEXT,
            answered_at {_TIME} NOT NULL, settled_at {_TIME}, PRIMARY KEY (thread_id, interrupt_id))""",
        f"""CREATE TABLE @server_crons (
            cron_id TEXT NOT NULL PRIMARY KEY, assistant_id TEXT NOT NULL, thread_id TEXT, owner TEXT,
            schedule TEXT NOT NULL, timezone TEXT, enabled BIGINT NOT NULL, end_time {_TIME},
            next_run_date {_TIME}, metadata TEXT NOT NULL, request TEXT NOT NULL, {_TIMES})""",
        "CREATE INDEX rotonda_server_crons_by_date ON @server_crons (next_run_date)",
        "CREATE INDEX rotonda_server_crons_by_thread ON @server_crons (thread_id)",
        f"""CREATE TABLE @server_keys (
            key_id TEXT NOT NULL PRIMARY KEY, identity TEXT NOT NULL, role TEXT NOT NULL, digest TEXT NOT NULL,
            created_at {_TIME} NOT NULL, revoked_at {_TIME})""",
        f"""CREATE TABLE @server_outbox (
            run_id TEXT NOT NULL PRIMARY KEY, thread_id TEXT NOT NULL, due_at {_TIME} NOT NULL,
            attempts BIGINT NOT NULL, request TEXT NOT NULL)""",
        "CREATE INDEX rotonda_server_outbox_by_time ON @server_outbox (due_at)",
        """CREATE TABLE @server_tenant (
            seat BIGINT NOT NULL PRIMARY KEY, token TEXT NOT NULL, process TEXT NOT NULL,
            beats BIGINT NOT NULL)""",
    ],
)

# Only a server that writes needs these. As a part of their own, they leave older databases readable as they are.
QUEUE_TABLES = Tables(
    "queue",
    1,
    [
        "CREATE INDEX rotonda_queue_by_start ON @server_runs (start_at) WHERE status = 'pending'",
        """CREATE TABLE @queue_cut_offs (
            run_id TEXT NOT NULL PRIMARY KEY, attempt BIGINT NOT NULL, total BIGINT NOT NULL, head TEXT,
            in_a_row BIGINT NOT NULL, alone BIGINT NOT NULL)""",
        f"CREATE TABLE @queue_probes (made_at {_TIME} NOT NULL, filler BYTEA NOT NULL)",
    ],
)

REPORT_TABLES = Tables(
    "reports",
    1,
    [
        f"""CREATE TABLE @reports_announced (
            thread_id TEXT NOT NULL PRIMARY KEY, seen_at {_TIME} NOT NULL, graph TEXT, metadata TEXT NOT NULL)""",
        f"""CREATE TABLE @reports_spent (
            graph_id TEXT NOT NULL PRIMARY KEY, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL,
            cost {_TIME} NOT NULL)""",
    ],
)
