"""A saver in plain Redis, with no modules. Needs the `redis` extra.

It refuses to write to a server that could lose threads: that takes `appendonly yes`, `appendfsync always` and
`maxmemory-policy noeviction`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typing_extensions import Self

from rotonda.checkpoint.redis._saver import BaseRedisSaver

__all__ = ["RedisSaver"]


class RedisSaver(BaseRedisSaver):
    """`RedisSaver("redis://...")`. A step is one atomic script, and a thread's keys share a hash slot.

    It needs no Redis modules. Every key starts with `checkpoint_prefix`. A client that you pass only says
    how to connect, except that the sync client of a cluster or sentinel is used, with its own timeouts.
    """

    @classmethod
    @contextmanager
    def from_conn_string(cls, redis_url: str | None = None, **options: Any) -> Iterator[Self]:
        """A saver that is closed at the end of the `with` block."""
        with cls(redis_url, **options) as saver:
            yield saver
