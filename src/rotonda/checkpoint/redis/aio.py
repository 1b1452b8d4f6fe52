"""The Redis saver, for programs that open it with `async with`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from typing_extensions import Self

from rotonda.checkpoint.base import AsyncSetup
from rotonda.checkpoint.redis._saver import BaseRedisSaver

__all__ = ["AsyncRedisSaver"]


class AsyncRedisSaver(AsyncSetup, BaseRedisSaver):
    """Differs from `RedisSaver` only in that `from_conn_string` and `setup` are async."""

    @classmethod
    @asynccontextmanager
    async def from_conn_string(cls, redis_url: str | None = None, **options: Any) -> AsyncIterator[Self]:
        """A saver that is closed at the end of the `async with` block."""
        async with cls(redis_url, **options) as saver:
            yield saver
