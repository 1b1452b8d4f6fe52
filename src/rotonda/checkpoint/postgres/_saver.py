"""What the two PostgreSQL savers share: everything but how they are opened."""

from __future__ import annotations

from typing import Any

from typing_extensions import Unpack

from rotonda._sql.postgres import PostgresDatabase
from rotonda.checkpoint._backends.sql import SqlBackend
from rotonda.checkpoint.base import BaseCheckpointSaver, LeaseOptions


class BasePostgresSaver(BaseCheckpointSaver[str]):
    """The base of `PostgresSaver` and `AsyncPostgresSaver`."""

    def __init__(
        self,
        conn: Any,
        pipe: Any = None,
        serde: Any = None,
        *,
        schema: str | None = None,
        pool_size: int = 10,
        read_only: bool = False,
        **options: Unpack[LeaseOptions],
    ) -> None:
        """
        Args:
            conn: a URL, or a psycopg connection or pool, sync or async. A sync pool is borrowed from.
                Anything else shows the saver how to open connections of its own, and is never closed here.
            pipe: has no meaning here, since a step is always one round trip.
            schema: where the tables are; it is created if need be. By default, the search path decides.
            pool_size: the most connections that the saver opens at once.
            read_only: write nothing, not even the tables.
        """
        self.conn = conn
        database = PostgresDatabase(conn, schema=schema, pool_size=pool_size, read_only=read_only)
        super().__init__(serde=serde, backend=SqlBackend(database), **options)
