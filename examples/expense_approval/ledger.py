"""The company's side of things: who claimed which expense, and the notices that went out.

The `expense_notices` table stands in for a mail or payment service that takes an idempotency key.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from .report import Report, Verdict

_TABLES = """
CREATE TABLE IF NOT EXISTS expense_claims (fingerprint TEXT PRIMARY KEY, report TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS expense_notices (key TEXT PRIMARY KEY, report TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS expense_notices_by_report ON expense_notices (report);
"""


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path

    def first_to_claim(self, report: Report) -> str:
        """The id of the first report to claim this expense. The primary key settles a race."""
        self._run("INSERT OR IGNORE INTO expense_claims VALUES (?, ?)", report.fingerprint, report.id)
        [first] = self._run("SELECT report FROM expense_claims WHERE fingerprint = ?", report.fingerprint)
        return str(first)

    def send_notice(self, key: str, report: Report, verdict: Verdict) -> None:
        payment = f"{report.money} will be paid" if verdict.outcome == "approved" else "nothing will be paid"
        text = f"To {report.employee}: {payment} for {report.id}, {verdict}"
        self._run("INSERT OR IGNORE INTO expense_notices VALUES (?, ?, ?)", key, report.id, text)

    def notices(self, report_id: str) -> list[str]:
        return self._run("SELECT text FROM expense_notices WHERE report = ? ORDER BY rowid", report_id)

    def _run(self, sql: str, *parameters: str) -> list[Any]:
        # A connection per statement, because nodes may run on any thread.
        with closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as connection:
            connection.executescript(_TABLES)
            return [value for (value,) in connection.execute(sql, parameters)]
