"""A node cache in Redis."""

from __future__ import annotations

import inspect
import logging
import math
import re
from itertools import islice
from typing import Any

from rotonda._base.optional import require
from rotonda._sql import to_text
from rotonda.cache._core import Cache, Entry, namespace_text
from rotonda.cache.base import FullKey, Namespace, ValueT
from rotonda.errors import StorageError

__all__ = ["RedisCache"]

_log = logging.getLogger("rotonda")


class RedisCache(Cache[ValueT]):
    """`redis` is a URL or a sync redis-py client, which then serves async callers too.

    While the server cannot be reached, nodes run as if there were no cache.

    `clear()` then raises `StorageError`. An entry's key is the prefix, `1:`, the namespace as a JSON
    array, and the key.
    """

    def __init__(self, redis: Any, *, serde: Any = None, prefix: str = "rotonda:cache:") -> None:
        super().__init__(serde=serde)
        library = require("redis", "redis", "RedisCache")
        self._failure = library.RedisError
        self._is_own = isinstance(redis, str)
        if self._is_own:
            redis = library.Redis.from_url(redis, socket_connect_timeout=5, socket_timeout=5)
        if inspect.iscoroutinefunction(getattr(redis, "execute_command", None)):
            raise TypeError(
                "RedisCache takes a URL or a redis.Redis, also in async programs, not an async client."
            )
        self.redis = redis
        self.prefix = prefix

    def _name(self, namespace: Namespace, key: str) -> bytes:
        return f"{self.prefix}1:{namespace_text(namespace)}{to_text(key)}".encode()

    def _reconnect(self) -> None:
        """After a failover, the connections still lead to a server that no longer takes writes."""
        if self._is_own:
            self.redis.connection_pool.disconnect(inuse_connections=False)

    def _read(self, keys: list[FullKey]) -> list[bytes | None]:
        try:
            pipeline = self.redis.pipeline(transaction=False)
            for key in keys:  # as bytes, even if the client decodes its responses
                pipeline.execute_command("GET", self._name(*key), NEVER_DECODE=True)
            return list(pipeline.execute())
        except self._failure as error:
            _log.warning("The Redis cache could not be read, so nodes run without it: %s", error)
            return [None] * len(keys)

    def _write(self, entries: list[Entry]) -> None:
        try:
            pipeline = self.redis.pipeline(transaction=False)
            for namespace, key, blob, seconds in entries:
                if seconds <= 0:
                    pipeline.delete(self._name(namespace, key))
                else:
                    milliseconds = None if seconds == math.inf else math.ceil(seconds * 1000)
                    pipeline.set(self._name(namespace, key), blob, px=milliseconds)
            pipeline.execute()
        except self._failure as error:
            self._reconnect()
            _log.warning("The Redis cache could not be written, so a result is not kept: %s", error)

    def _clear(self, namespaces: list[Namespace] | None) -> None:
        starts = (
            [f"{self.prefix}1:[".encode()] if namespaces is None else [self._name(n, "") for n in namespaces]
        )
        try:
            for start in starts:
                names = self.redis.scan_iter(
                    match=re.sub(rb"[][*?\\]", rb"\\\g<0>", start) + b"*", count=1000
                )
                while some := list(islice(names, 1000)):
                    self.redis.delete(*some)
        except self._failure as error:
            self._reconnect()
            raise StorageError(
                f"The Redis cache was not cleared, so it may still give old results: {error}. "
                "Try again when the server answers.",
                transient=True,
            ) from error
