"""What the two SQLite savers share: everything but how they are opened."""

from __future__ import annotations

import os
from typing import Any

from typing_extensions import Unpack

from rotonda._sql.sqlite import open_sqlite
from rotonda.checkpoint._backends.sql import SqliteBackend
from rotonda.checkpoint.base import BaseCheckpointSaver, LeaseOptions

Location = str | os.PathLike[str]


class BaseSqliteSaver(BaseCheckpointSaver[str]):
    def __init__(
        self,
        conn: Location | Any,
        *,
        serde: Any = None,
        read_only: bool = False,
        **options: Unpack[LeaseOptions],
    ) -> None:
        """
        Args:
            conn: a path, ":memory:", or a sqlite3 or aiosqlite connection, which is never closed here.
            read_only: write nothing, and refuse a file that does not exist.
        """
        self._database = open_sqlite(conn, read_only=read_only)
        self._given = None if isinstance(conn, str | os.PathLike) else conn
        super().__init__(serde=serde, backend=SqliteBackend(self._database), **options)

    @property
    def conn(self) -> Any:
        """The connection that was given, or else the saver's own."""
        return self._given or self._database.connection()
