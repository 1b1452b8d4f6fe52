"""What a fleet stores beside the server's tables."""

from __future__ import annotations

from rotonda._sql import Tables
from rotonda.server._runs import Services

_SINCE_1 = [
    "CREATE TABLE @fleet_workers (worker TEXT NOT NULL PRIMARY KEY, missed BIGINT NOT NULL)",
    """CREATE TABLE @fleet_claims (
        name TEXT NOT NULL PRIMARY KEY, run_id TEXT NOT NULL, worker TEXT,
        was_lost BIGINT NOT NULL, is_alone BIGINT NOT NULL, trial_ends DOUBLE PRECISION NOT NULL,
        total BIGINT NOT NULL, head TEXT, in_a_row BIGINT NOT NULL, alone BIGINT NOT NULL)""",
    "CREATE TABLE @fleet_starts (name TEXT NOT NULL, until DOUBLE PRECISION NOT NULL)",
    "CREATE INDEX rotonda_fleet_starts_by_name ON @fleet_starts (name, until)",
]
TABLES = Tables(
    "fleet",
    2,
    [
        """CREATE TABLE @fleet_events (
            source TEXT NOT NULL, last BIGINT NOT NULL, stored_at DOUBLE PRECISION NOT NULL,
            batch TEXT NOT NULL, PRIMARY KEY (source, last))""",
        """CREATE TABLE @fleet_nodes (
            id TEXT NOT NULL PRIMARY KEY, number BIGINT GENERATED ALWAYS AS IDENTITY, run_id TEXT NOT NULL,
            queue TEXT NOT NULL, carrier TEXT NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
            attempt BIGINT NOT NULL, request BYTEA NOT NULL, reply BYTEA)""",
        "CREATE INDEX rotonda_fleet_nodes_waiting ON @fleet_nodes (run_id, queue, number) WHERE attempt = 0",
        "CREATE INDEX rotonda_fleet_nodes_taken ON @fleet_nodes (carrier) WHERE attempt > 0 AND reply IS NULL",
        "CREATE TABLE @fleet_reminders (name TEXT NOT NULL PRIMARY KEY, until DOUBLE PRECISION NOT NULL)",
        "CREATE TABLE @fleet_schedules (cron_id TEXT NOT NULL PRIMARY KEY, updated_at DOUBLE PRECISION NOT NULL)",
        """CREATE TABLE @fleet_callers (
            thread_id TEXT NOT NULL, key TEXT NOT NULL, run_id TEXT NOT NULL, PRIMARY KEY (thread_id, key))""",
        *_SINCE_1,
    ],
    upgrades=[_SINCE_1],
)


def require_postgres(db: str) -> None:
    if not db.startswith(("postgres://", "postgresql://")):
        raise ValueError(
            "A fleet shares one PostgreSQL database. Give its URL, as in postgresql://host/name."
        )


async def prepare_database(services: Services) -> None:
    # A machine that freezes or vanishes inside a transaction must not keep its locks.
    services.transaction_preamble = "SET LOCAL idle_in_transaction_session_timeout = '5s'"
    await services.call(services.db.ensure, TABLES)
