"""Talks to Redis in bytes, through restarts and failovers."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha1
from typing import Any

from rotonda._base.optional import require
from rotonda.checkpoint._backends.redis_settings import PATTERNS, check_settings, split_url
from rotonda.errors import StorageError

RECONNECT_SECONDS = 30.0
SILENT_SECONDS = 10.0  # short enough to renew a lease on another connection before it runs out

_RAW = {"NEVER_DECODE": True}  # even if the user's client has decode_responses=True
_PORTABLE = ("host", "port", "path", "db", "username", "password", "credential_provider", "client_name")
_REMEDIES = {
    "maxmemory": "Raise maxmemory, or delete threads; everything saved earlier is intact.",
    "MISCONF": "Free some disk space on the server; everything saved earlier is intact.",
    "read only": "Connect to the primary.",
    "WRONGTYPE": "Something else uses these keys. Choose another checkpoint_prefix.",
}
_TRANSIENT = ("maxmemory", "MISCONF", "read only", "BUSY", "NOREPLICAS", "OVERTAKEN")
_PLAIN = ("Connection", "SSLConnection", "UnixDomainSocketConnection")


class RedisClient:
    """Every command must be idempotent: after a lost connection it is sent again."""

    def __init__(
        self, url: str | None, theirs: Any, arguments: Mapping[str, Any], accept_loss: bool = False
    ) -> None:
        self._redis = redis = require("redis", "redis", "Redis")
        if url is not None and not isinstance(url, str):
            url, theirs = None, url
        if (url is None) == (theirs is None) or (theirs is not None and arguments):
            raise ValueError("Give either redis_url, with any connection_args, or redis_client.")
        limits = {"socket_timeout": SILENT_SECONDS, "socket_connect_timeout": SILENT_SECONDS}
        if url is not None:
            url, accepted = split_url(url)
            accept_loss |= accepted
            self._client = redis.Redis.from_url(url, **{**limits, **arguments})
        else:
            self._client = self._client_like(theirs, limits)
        self._owned = self._client is not theirs
        self._accepts_loss = accept_loss
        self.is_cluster = isinstance(self._client, redis.RedisCluster)
        if self.is_cluster:
            self.address = min(node.name for node in self._client.get_nodes())
        else:
            where = self._client.connection_pool.connection_kwargs
            server = where.get("path") or f"{where.get('host', 'localhost')}:{where.get('port', 6379)}"
            self.address = f"{server}/{where.get('db') or 0}"
        self.name = f"The Redis database {self.address!r}"
        self._reached = self._wrote = False
        self._id = os.urandom(6).hex()
        self._losses = 0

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

    def run(self, script: str, keys: Sequence[bytes], *arguments: Any, stamped: bool = False) -> Any:
        """A script that writes.

        If `stamped`, its last two arguments name this client and count the connections that it has lost. By them
        it can refuse, as OVERTAKEN, a call that was given up and arrives after later ones.
        """

        def attempt() -> Any:
            stamp = (f"client {self._id} {os.getpid()}", self._losses) if stamped else ()
            rest = len(keys), *keys, *arguments, *stamp
            try:
                return self._client.execute_command("EVALSHA", _digest(script), *rest, **_RAW)
            except self._redis.exceptions.NoScriptError:
                return self._client.execute_command("EVAL", script, *rest, **_RAW)

        result = self._retrying(attempt)
        self._wrote = True
        return result

    def check_durability(self) -> None:
        def settings_of(server: Any) -> dict[str, str]:
            try:
                return {key: value for each in PATTERNS for key, value in server.config_get(each).items()}
            except self._redis.exceptions.ResponseError as error:  # many hosts take the command away
                if "BUSY" in str(error):
                    raise
                return {}

        def attempt() -> list[dict[str, str]]:
            if not self.is_cluster:
                return [settings_of(self._client)]
            return [
                settings_of(self._client.get_redis_connection(node)) for node in self._client.get_primaries()
            ]

        if not self._accepts_loss:
            check_settings(self.name, self._retrying(attempt))

    def now(self) -> float:
        seconds, microseconds = self._retrying(self._client.time)
        return float(seconds + microseconds / 1e6)

    def close(self) -> None:
        if self._owned:
            self._client.connection_pool.disconnect(inuse_connections=False)

    def _retrying(self, attempt: Callable[[], Any]) -> Any:
        """A server that was never reached, or never took a write, is more likely a mistake: say so at once."""
        errors = self._redis.exceptions
        deadline, pause = None, 0.005
        while True:
            try:
                result = attempt()
            except (errors.RedisError, errors.RedisClusterException) as error:
                lost = self._is_lost(error)
                demoted = "read only" in str(error)
                if lost or demoted:
                    self._losses += 1
                    self.close()  # the other connections lead to the same place
                is_first, deadline = deadline is None, deadline or time.monotonic() + RECONNECT_SECONDS
                may_pass = (lost and self._reached) or (demoted and (self._wrote or is_first))
                if not (may_pass or "OVERTAKEN" in str(error)) or time.monotonic() > deadline:
                    raise self._failure(error) from error
                time.sleep(pause := min(pause * 2, 0.5))
            else:
                self._reached = True
                return result

    def _is_lost(self, error: BaseException) -> bool:
        errors = self._redis.exceptions
        if isinstance(error, errors.RedisClusterException) and error.__cause__:  # no node could be reached
            error = error.__cause__
        lost = isinstance(error, errors.ConnectionError | errors.TimeoutError | errors.ClusterDownError)
        return lost and not isinstance(error, errors.AuthenticationError)

    def _failure(self, error: Exception) -> StorageError:
        problem, lost = str(error).rstrip("."), self._is_lost(error)
        remedy = next((text for phrase, text in _REMEDIES.items() if phrase in problem), "")
        if lost or isinstance(error, self._redis.exceptions.AuthenticationError):
            remedy = "Check the URL, and that the server is running."
        transient = lost or any(phrase in problem for phrase in _TRANSIENT)
        return StorageError(f"{self.name} cannot be used: {problem}. {remedy}".rstrip(), transient=transient)

    def _client_like(self, theirs: Any, limits: Mapping[str, float]) -> Any:
        """An async client could serve no sync caller, and a sync one might wait for ever."""
        is_sync = isinstance(theirs, self._redis.Redis | self._redis.RedisCluster)
        pool = getattr(theirs, "connection_pool", None)
        kind = getattr(getattr(pool, "connection_class", None), "__name__", "")
        if pool is None or kind not in _PLAIN:
            if is_sync:  # a cluster's or a sentinel's, which finds the primary by itself
                return theirs
            raise TypeError(
                f"A {type(theirs).__module__}.{type(theirs).__name__} cannot be used. Give a URL or a redis.Redis; "
                "for a cluster or a sentinel, give the sync client, which serves async callers too."
            )
        portable = (*_PORTABLE, "redis_connect_func") if is_sync else _PORTABLE
        settings = {
            name: value
            for name, value in pool.connection_kwargs.items()
            if value is not None and (name in portable or name.startswith(("ssl_", "socket_")))
        }
        own = self._redis.ConnectionPool(
            connection_class=getattr(self._redis, kind), **{**limits, **settings}
        )
        return self._redis.Redis(connection_pool=own)


@cache
def _digest(script: str) -> str:
    return sha1(script.encode(), usedforsecurity=False).hexdigest()
