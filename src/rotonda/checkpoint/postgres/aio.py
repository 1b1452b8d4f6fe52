"""The PostgreSQL saver, for programs that open it with `async with`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from typing_extensions import Self

from rotonda.checkpoint.base import AsyncSetup
from rotonda.checkpoint.postgres._saver import BasePostgresSaver

__all__ = ["AsyncPostgresSaver"]


class AsyncPostgresSaver(AsyncSetup, BasePostgresSaver):
    """Differs from `PostgresSaver` only in that `from_conn_string` and `setup` are async."""

    @classmethod
    @asynccontextmanager
    async def from_conn_string(
        cls, conn_string: str, *, pipeline: bool = False, serde: Any = None, **options: Any
    ) -> AsyncIterator[Self]:
        """A saver that is closed at the end of the block. A step is one round trip whatever `pipeline` says."""
        async with cls(conn_string, serde=serde, **options) as saver:
            yield saver
