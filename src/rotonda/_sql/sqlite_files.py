"""Finding and opening a SQLite file, and explaining why that failed."""

from __future__ import annotations

import os
import sqlite3
import threading
from contextlib import closing, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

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
_BLOCKED = (5, 6)  # SQLITE_BUSY and SQLITE_LOCKED

_creating = threading.Lock()


def connect(path: str | None, read_only: bool) -> sqlite3.Connection:
    target = path or ":memory:"
    if path and read_only:
        if path.startswith("file:"):
            target += "&mode=ro" if "?" in path else "?mode=ro"
        else:
            from pathlib import Path

            target = f"{Path(path).as_uri()}?mode=ro"
    elif path:
        _create_private(path)
    return sqlite3.connect(
        target, timeout=0, isolation_level=None, check_same_thread=False, uri=target.startswith("file:")
    )


def _create_private(path: str) -> None:
    """SQLite would let every user read a new file. It gives the WAL the same permissions as the file."""
    if path.startswith("file:"):
        parts = urlsplit(path)
        path, options = unquote(parts.path), dict(parse_qsl(parts.query))
        if path == ":memory:" or options.get("mode", "rwc") != "rwc" or options.get("vfs") == "memdb":
            return
    # Closing a file drops this process's locks on it, so no other thread may have opened it yet.
    with _creating, suppress(OSError):  # it exists, or SQLite will say what is wrong
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def copy_of(theirs: sqlite3.Connection, copy: sqlite3.Connection) -> None:
    def refuse_if_blocked(status: int, *_: int) -> None:
        if status in _BLOCKED:
            raise own_transaction("The SQLite database ':memory:'")

    theirs.backup(copy, progress=refuse_if_blocked)


def own_transaction(name: str) -> StorageError:
    return StorageError(
        f"{name} is locked by the open transaction of the connection that you gave, which is yours to end. Call "
        "its commit() or rollback() before a run, and before a node returns.",
        transient=True,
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
