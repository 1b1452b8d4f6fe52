"""Per-node policies for retries, timeouts, caching and tracing."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from rotonda._base.optional import loaded

_PROGRAMMING_ERRORS = (
    ArithmeticError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)
_REFUSALS = (("httpx", "HTTPStatusError"), ("requests", "HTTPError"), ("urllib.error", "HTTPError"))
# Each is an OSError, as a missing file is.
_NETWORK_ERRORS = (
    ("requests.exceptions", "ChunkedEncodingError"),
    ("requests.exceptions", "ConnectionError"),
    ("requests.exceptions", "Timeout"),
    ("socket", "gaierror"),
    ("ssl", "SSLEOFError"),
    ("urllib.error", "ContentTooShortError"),
)


def default_retry_on(error: Exception) -> bool:
    """Whether another attempt could go better: yes for the network and servers, no for bugs."""
    if _is_any(error, _REFUSALS):
        status = getattr(getattr(error, "response", None), "status_code", getattr(error, "code", None))
        return status is None or 500 <= status < 600 or (status == 429 and retry_after(error) is not None)
    if isinstance(error, (ConnectionError, TimeoutError)) or _is_any(error, _NETWORK_ERRORS):
        return True
    if _is_any(error, [("urllib.error", "URLError")]):  # it also stands for a bad address or a missing file
        reason = getattr(error, "reason", None)
        return isinstance(reason, OSError) and reason.filename is None
    return not isinstance(error, _PROGRAMMING_ERRORS)


def _is_any(error: Exception, kinds: Sequence[tuple[str, str]]) -> bool:
    return any(isinstance(error, loaded(module, name) or ()) for module, name in kinds)


def retry_after(error: BaseException) -> float | None:
    """The seconds that the HTTP response behind `error`, or behind its cause, asks its client to wait."""
    for source in (error, error.__cause__):
        headers = getattr(getattr(source, "response", source), "headers", None)
        if headers is not None and hasattr(headers, "items"):
            given = {str(name).lower(): value for name, value in headers.items()}
            with suppress(KeyError, TypeError, ValueError):
                return max(0.0, float(given["retry-after-ms"]) / 1000)
            with suppress(KeyError, TypeError, ValueError):
                return max(0.0, float(given["retry-after"]))
            with suppress(KeyError, TypeError, ValueError):
                from email.utils import parsedate_to_datetime

                return max(0.0, parsedate_to_datetime(str(given["retry-after"])).timestamp() - time.time())
    return None


class RetryPolicy(NamedTuple):
    """When to try a failed node again. Intervals are seconds, and `max_attempts` counts the first.

    If the error holds an HTTP response with `Retry-After`, the wait is at least that long.

    It is read as seconds or a date, or from `retry-after-ms`, in the `response.headers` of the error or
    its cause. With `httpx`, `requests` and `urllib`, the default retries a lost connection, a timeout, a
    5xx, and a 429 that has that header.
    """

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = default_retry_on


@dataclass(frozen=True, slots=True, kw_only=True)
class TimeoutPolicy:
    """Limits on one attempt of an async node: in all (`run_timeout`), and without progress (`idle_timeout`).

    Progress is a heartbeat, a streamed event or a callback event; with `refresh_on="heartbeat"`, only the
    first. A `Send` can have its own timeout.
    """

    run_timeout: float | timedelta | None = None
    idle_timeout: float | timedelta | None = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    @classmethod
    def coerce(cls, value: float | timedelta | TimeoutPolicy | None) -> TimeoutPolicy | None:
        """A checked policy in seconds, or None if it limits nothing. A bare number is a `run_timeout`."""
        policy = value if isinstance(value, TimeoutPolicy) else cls(run_timeout=value)
        if policy.refresh_on not in ("auto", "heartbeat"):
            raise ValueError(f"refresh_on must be 'auto' or 'heartbeat', not {policy.refresh_on!r}.")
        run, idle = _seconds("run_timeout", policy.run_timeout), _seconds("idle_timeout", policy.idle_timeout)
        return cls(run_timeout=run, idle_timeout=idle, refresh_on=policy.refresh_on) if run or idle else None


def _seconds(name: str, limit: float | timedelta | None) -> float | None:
    if limit is None:
        return None
    seconds = limit.total_seconds() if isinstance(limit, timedelta) else float(limit)
    if not seconds > 0:
        raise ValueError(f"{name} must be greater than 0, not {limit!r}. Use None for no limit.")
    return seconds


def default_cache_key(*args: Any, **kwargs: Any) -> Any:
    """The whole input is the key."""
    return args, kwargs


@dataclass(frozen=True, slots=True, kw_only=True)
class CachePolicy:
    """Reuse a node's result for an equal input, for `ttl` seconds or for ever."""

    key_func: Callable[..., Any] = default_cache_key
    ttl: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class TracePolicy:
    """Rewrites what tracers are shown of a node's own input and output.

    It does not reach the runs inside the node, the graph's run, other handlers or streams. If a processor
    raises, that is logged and the payload is left out.
    """

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None


def omit_payload(_value: Any) -> dict[str, Any]:
    """A `TracePolicy` processor that shows nothing."""
    return {}
