"""What the two Redis savers share: everything but how they are opened."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from typing_extensions import Unpack

from rotonda.checkpoint._backends.redis import RedisBackend
from rotonda.checkpoint._backends.redis_client import RedisClient
from rotonda.checkpoint.base import BaseCheckpointSaver, LeaseOptions


class BaseRedisSaver(BaseCheckpointSaver[str]):
    def __init__(
        self,
        redis_url: str | None = None,
        *,
        redis_client: Any = None,
        connection_args: Mapping[str, Any] | None = None,
        checkpoint_prefix: str = "rotonda",
        serde: Any = None,
        read_only: bool = False,
        accept_loss: bool = False,
        **options: Unpack[LeaseOptions],
    ) -> None:
        """
        Args:
            redis_url: where the server is.
            redis_client: a redis-py client instead, which is never closed here. It shows the saver how to
                open connections of its own. A sync client of a cluster or a sentinel is used as it is.
            connection_args: further arguments for `redis.Redis.from_url`.
            checkpoint_prefix: starts every key, so that several applications can share a database.
            read_only: write nothing.
            accept_loss: write to a server whose settings let it lose or evict threads, or that hides them.
        """
        client = RedisClient(redis_url, redis_client, connection_args or {}, accept_loss)
        super().__init__(serde=serde, backend=RedisBackend(client, checkpoint_prefix, read_only), **options)
