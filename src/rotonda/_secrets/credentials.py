"""Keeping what looks like a credential out of the metadata that is stored."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_RESERVED = ("source", "step", "parents", "thread_id", "checkpoint_id", "checkpoint_ns")
_CREDENTIAL = re.compile(
    r"secret|passw|passphrase|credential|authorization|cookie|apikey|accesskey|privatekey|token(?!s|iz)"
    r"|(^|_)(key|pwd|pass|auth|jwt|bearer|dsn|pat)($|_)"
)
_SECRET_START = re.compile(
    r"Bearer |Basic (?=\S+[A-Z=])[A-Za-z0-9+/=]{12,}$|sk-\S{16}|eyJ[\w-]+\.eyJ|[\w+]+://[^/\s:]*:[^/\s]+@"
)
_SECRET_SETTING = re.compile(r"(password|pwd|secret|token|(api|account|access)[_-]?key)=\S", re.IGNORECASE)


def storable_metadata(config: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's own plain values, without anything that looks like a credential."""
    given = {**config.get("configurable", {}), **config.get("metadata", {})}
    return {
        key: value
        for key, value in given.items()
        if type(value) in (str, int, float, bool) and _is_storable(key) and not looks_secret(value)
    }


@lru_cache(maxsize=1024)
def _is_storable(key: Any) -> bool:
    if not isinstance(key, str) or key in _RESERVED or key.startswith(("__", "langgraph_")):
        return False
    return not names_credential(key)


def names_credential(key: str) -> bool:
    return bool(_CREDENTIAL.search(re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]", "_", key).lower()))


def looks_secret(value: Any) -> bool:
    return isinstance(value, str) and bool(
        _SECRET_START.match(value) or ("=" in value and _SECRET_SETTING.search(value))
    )
