"""The SQLite saver, for programs that open it with `async with`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from typing_extensions import Self

from rotonda.checkpoint.base import AsyncSetup
from rotonda.checkpoint.sqlite._saver import BaseSqliteSaver, Location

__all__ = ["AsyncSqliteSaver"]


class AsyncSqliteSaver(AsyncSetup, BaseSqliteSaver):
    """Differs from `SqliteSaver` only in that `from_conn_string` and `setup` are async."""

    @classmethod
    @asynccontextmanager
    async def from_conn_string(cls, conn_string: Location, **options: Any) -> AsyncIterator[Self]:
        """A saver that is closed at the end of the `async with` block."""
        async with cls(conn_string, **options) as saver:
            yield saver
