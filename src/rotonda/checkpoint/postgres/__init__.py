"""A saver in PostgreSQL, which many machines can share. Needs the `postgres` extra."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typing_extensions import Self

from rotonda.checkpoint.postgres._saver import BasePostgresSaver

__all__ = ["BasePostgresSaver", "PostgresSaver"]


class PostgresSaver(BasePostgresSaver):
    """`PostgresSaver("postgresql://...")`. It reconnects by itself, and is safe behind a pooler.

    `schema` says where the tables are, by default in the search path, and `pool_size` is the most
    connections to open. Any default isolation level works.

    A connection or async pool that you pass only says how to connect, with which session settings. A sync
    pool is borrowed from. That is slower than a URL, since statements are prepared only on the saver's
    own connections that lead straight to the server.
    """

    @classmethod
    @contextmanager
    def from_conn_string(cls, conn_string: str, *, pipeline: bool = False, **options: Any) -> Iterator[Self]:
        """A saver that is closed at the end of the block. A step is one round trip whatever `pipeline` says."""
        with cls(conn_string, **options) as saver:
            yield saver
