"""Whether a Redis server keeps what it accepts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlencode

from rotonda.errors import StorageError

PATTERNS = ("*append*", "maxmemory*")  # of the settings that matter
_NEEDED = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
_OR_ACCEPT = "If losing threads is acceptable, pass accept_loss=True, or add ?accept_loss=true to the URL."


def split_url(url: str) -> tuple[str, bool]:
    """The URL as redis-py knows it, and whether it accepts loss."""
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    accepts = options.pop("accept_loss", "").lower() in ("true", "yes", "1")
    return f"{address}?{urlencode(options)}".removesuffix("?"), accepts


def check_settings(name: str, primaries: Sequence[Mapping[str, str]]) -> None:
    for settings in primaries:
        if "appendfsync" not in settings:
            raise StorageError(
                f"{name} does not show its settings, so it may lose threads. Let this user run CONFIG GET. "
                f"{_OR_ACCEPT}"
            )
        wrong = {key: value for key, value in _NEEDED.items() if settings.get(key, value) != value}
        # The volatile policies evict only keys that expire, and a thread's do not.
        if settings.get("maxmemory-policy", "").startswith("allkeys") and settings.get("maxmemory") != "0":
            wrong["maxmemory-policy"] = "noeviction"
        if wrong:
            changes = ", ".join(f"`{key} {value}` (it is {settings[key]})" for key, value in wrong.items())
            raise StorageError(f"{name} can lose threads that it has accepted. Set {changes}. {_OR_ACCEPT}")
