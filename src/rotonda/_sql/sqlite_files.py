"""Finding and opening a SQLite file, and explaining why that failed."""

from __future__ import annotations

import os
import sqlite3
import threading
from contextlib import closing, suppress
from typing import Any

from rotonda.errors import CorruptCheckpointError, StorageError

_REMEDIES = {
    "not a database": "Check the path: this file is something else, or is encrypted.",
    "is full": "Free some disk space and try again; everything saved earlier is intact.",
    "I/O error": "Check the disk and its free space, and try again; everything saved earlier is intact.",
    "readonly": "The file is read-only: give this user write access to it and to its folder.",
    "locked": "Another connection keeps a transaction open. Commit or close it, and try again.",
    "too big": "Keep values of that size outside the database, and store a reference to them.",
    "closed": "Keep the connection open for as long as it is in use.",
}
_TRANSIENT = ("is full", "I/O error", "is locked", "locking protocol")


def connect(path: str | None, read_only: bool) -> sqlite3.Connection:
    target = path or ":memory:"
    if path and read_only:
        if path.startswith("file:"):
            target += "&mode=ro" if "?" in path else "?mode=ro"
        else:
            from pathlib import Path

            target = f"{Path(path).as_uri()}?mode=ro"
    return sqlite3.connect(
        target, timeout=0, isolation_level=None, check_same_thread=False, uri=target.startswith("file:")
    )


def file_of(connection: Any) -> str:
    """The path of the file behind a connection; empty for a database in memory."""
    if isinstance(connection, sqlite3.Connection):
        cursor = connection.cursor()
        cursor.row_factory = None
        return os.fsdecode(cursor.execute("PRAGMA database_list").fetchall()[0][2])
    # aiosqlite answers only through an event loop, and may not have connected yet.
    if connector := getattr(connection, "_connector", None):
        with closing(connector()) as probe:
            return file_of(probe)
    raise TypeError(
        f"Expected a path, ':memory:', or a sqlite3 or aiosqlite connection, got {type(connection).__name__}."
    )


def works_in_any_thread(connection: sqlite3.Connection) -> bool:
    cursors = []

    def probe() -> None:
        with suppress(sqlite3.ProgrammingError):
            cursors.append(connection.cursor())

    thread = threading.Thread(target=probe)
    thread.start()
    thread.join()
    return bool(cursors)


def is_busy(error: sqlite3.Error) -> bool:
    return "is locked" in str(error)


def explain(error: sqlite3.Error, name: str, path: str | None, read_only: bool) -> StorageError:
    problem = str(error)
    if "malformed" in problem or "Could not decode" in problem:
        return CorruptCheckpointError(
            f"{name} is damaged ({problem}). Restore a backup, or try the sqlite3 shell's .recover command."
        )
    if "unable to open" in problem and path:
        remedy = _why_not_opened(path, read_only)
    else:
        remedy = next((text for phrase, text in _REMEDIES.items() if phrase in problem), "")
    transient = any(phrase in problem for phrase in _TRANSIENT)
    return StorageError(f"{name} cannot be used: {problem}. {remedy}".rstrip(), transient=transient)


def _why_not_opened(path: str, read_only: bool) -> str:
    folder = os.path.dirname(path)
    if os.path.isdir(path):
        return "That is a folder; give the path of a file."
    if read_only and not os.path.exists(path):
        return "The file does not exist; check the path."
    if not os.path.isdir(folder):
        return f"The folder {folder!r} does not exist; create it, or check the path."
    return "Give this user access to the file and to its folder."
