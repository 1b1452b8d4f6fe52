"""Talks to Redis in bytes, through restarts."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha1
from typing import Any

from rotonda._base.optional import require
from rotonda.errors import StorageError

RECONNECT_SECONDS = 30.0

_RAW = {"NEVER_DECODE": True}  # even if the user's client has decode_responses=True
_PORTABLE = ("host", "port", "path", "db", "username", "password", "credential_provider", "client_name")
_REMEDIES = {
    "maxmemory": "Raise maxmemory, or delete threads; everything saved earlier is intact.",
    "MISCONF": "Free some disk space on the server; everything saved earlier is intact.",
    "read only": "Connect to the primary.",
    "WRONGTYPE": "Something else uses these keys. Choose another checkpoint_prefix.",
}
_TRANSIENT = ("maxmemory", "MISCONF", "read only")


class RedisClient:
    """Every command must be idempotent: after a lost connection it is sent again."""

    def __init__(self, url: str | None, theirs: Any, arguments: Mapping[str, Any]) -> None:
        self._redis = redis = require("redis", "redis", "Redis")
        if url is not None and not isinstance(url, str):
            url, theirs = None, url
        if (url is None) == (theirs is None) or (theirs is not None and arguments):
            raise ValueError("Give either redis_url, with any connection_args, or redis_client.")
        self._owned = not isinstance(theirs, redis.Redis | redis.RedisCluster)
        if url is not None:
            self._client = redis.Redis.from_url(url, **arguments)
        else:
            self._client = self._sync_twin(theirs) if self._owned else theirs
        self.is_cluster = isinstance(self._client, redis.RedisCluster)
        if self.is_cluster:
            self.address = min(node.name for node in self._client.get_nodes())
        else:
            where = self._client.connection_pool.connection_kwargs
            server = where.get("path") or f"{where.get('host', 'localhost')}:{where.get('port', 6379)}"
            self.address = f"{server}/{where.get('db') or 0}"
        self.name = f"The Redis database {self.address!r}"
        self._reached = False

    def call(self, *command: Any) -> Any:
        return self._retrying(lambda: self._client.execute_command(*command, **_RAW))

    def call_each(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        """One round trip, but not atomic."""

        def attempt() -> Any:
            pipeline = self._client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command, **_RAW)
            return pipeline.execute()

        return list(self._retrying(attempt))

    def run(self, script: str, keys: Sequence[bytes], *arguments: Any) -> Any:
        def attempt() -> Any:
            rest = len(keys), *keys, *arguments
            try:
                return self._client.execute_command("EVALSHA", _digest(script), *rest, **_RAW)
            except self._redis.exceptions.NoScriptError:
                return self._client.execute_command("EVAL", script, *rest, **_RAW)

        return self._retrying(attempt)

    def now(self) -> float:
        seconds, microseconds = self._retrying(self._client.time)
        return float(seconds + microseconds / 1e6)

    def close(self) -> None:
        if self._owned:
            self._client.connection_pool.disconnect(inuse_connections=False)

    def _retrying(self, attempt: Callable[[], Any]) -> Any:
        errors = self._redis.exceptions
        deadline, pause = None, 0.005
        while True:
            try:
                result = attempt()
            except (errors.RedisError, errors.RedisClusterException) as error:
                lost = isinstance(
                    error, errors.ConnectionError | errors.TimeoutError | errors.ClusterDownError
                )
                refused = isinstance(error, errors.AuthenticationError)
                deadline = deadline or time.monotonic() + RECONNECT_SECONDS
                if refused or not (lost and self._reached) or time.monotonic() > deadline:
                    remedy = next((text for phrase, text in _REMEDIES.items() if phrase in str(error)), "")
                    remedy = "Check the URL, and that the server is running." if lost else remedy
                    problem = str(error).rstrip(".")
                    transient = (lost and not refused) or any(phrase in problem for phrase in _TRANSIENT)
                    message = f"{self.name} cannot be used: {problem}. {remedy}".rstrip()
                    raise StorageError(message, transient=transient) from error
                time.sleep(pause := min(pause * 2, 0.5))
            else:
                self._reached = True
                return result

    def _sync_twin(self, theirs: Any) -> Any:
        """An async client could serve no sync caller."""
        pool = getattr(theirs, "connection_pool", None)
        kind = getattr(getattr(pool, "connection_class", None), "__name__", "")
        if pool is None or kind not in ("Connection", "SSLConnection", "UnixDomainSocketConnection"):
            raise TypeError(
                f"A {type(theirs).__module__}.{type(theirs).__name__} cannot be used. Give a URL or a redis.Redis; "
                "for a cluster or a sentinel, give the sync client, which serves async callers too."
            )
        settings = {
            name: value
            for name, value in pool.connection_kwargs.items()
            if name in _PORTABLE or name.startswith(("ssl_", "socket_"))
        }
        own = self._redis.ConnectionPool(connection_class=getattr(self._redis, kind), **settings)
        return self._redis.Redis(connection_pool=own)


@cache
def _digest(script: str) -> str:
    return sha1(script.encode(), usedforsecurity=False).hexdigest()
