"""A caller as handlers, factories and nodes see them, and as a stored run keeps them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from rotonda._secrets import looks_secret, names_credential
from rotonda.server._auth.access import Caller
from rotonda.server._data import jsonify
from rotonda.server._data.vault import MissingCredentialsError

Record = dict[str, Any]

_OWN_FIELDS = ("identity", "display_name", "is_authenticated", "permissions")
_OPAQUE = re.compile(r"(?=\D*\d)[\w.~+/=|-]{20,}")  # as tokens of any make are
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

CALLER: ContextVar[Caller | None] = ContextVar("rotonda_caller", default=None)  # of the request being served


class User(Mapping[str, Any]):
    """Its fields are keys and attributes. One that is `lost` was a credential, which is not stored in clear."""

    def __init__(
        self,
        fields: Mapping[str, Any],
        *,
        source: Any = None,
        sent: Collection[str] = (),
        private: Collection[str] = (),
        lost: Collection[str] = (),
    ) -> None:
        self._fields = {"display_name": fields["identity"], "is_authenticated": True, **fields}
        self._source, self._sent, self._private, self._lost = source, sent, private, lost

    def __getitem__(self, name: str) -> Any:
        if name in self._lost:
            raise MissingCredentialsError(
                f"The user's {name!r} looks like a credential, so it was held only in the memory of the server "
                "that took the request. Set ROTONDA_ENCRYPTION_KEY to have it stored, for restarts and workers."
            )
        return self._fields[name]

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and (name in self._fields or name in self._lost):
            return self[name]
        if name.startswith("_") or self._source is None:
            raise AttributeError(f"The user has no {name!r}.")
        return getattr(self._source, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"User({self._fields['identity']!r})"

    def is_private(self, name: str, value: Any) -> bool:
        if name in self._private or (names_credential(name) and isinstance(value, str | dict | list)):
            return True
        if isinstance(value, dict):
            return any(self.is_private(*entry) for entry in value.items())
        if isinstance(value, list):
            return any(self.is_private("", item) for item in value)
        if not isinstance(value, str):
            return False
        is_echo = any(part in value for part in self._sent)
        return is_echo or looks_secret(value) or bool(_OPAQUE.fullmatch(value) and not _UUID.fullmatch(value))

    # Python 3.12 checks a protocol without `__getattr__`.
    identity = property(lambda self: self["identity"])
    display_name = property(lambda self: self["display_name"])
    is_authenticated = property(lambda self: self["is_authenticated"])
    permissions = property(lambda self: self["permissions"])


def user_of(caller: Caller) -> User:
    if isinstance(caller.user, User):
        return caller.user
    return User({**(caller.user or {}), "identity": caller.identity, "permissions": [*caller.permissions]})


def record_of(caller: Caller) -> Record:
    """For a stored request. The vault encrypts what is under `credentials`, or keeps it in memory."""
    user = user_of(caller)
    fields = jsonify.plain(dict(user))
    own = {name: fields.pop(name) for name in _OWN_FIELDS}
    private = {name: value for name, value in fields.items() if user.is_private(name, value)}
    public = {name: value for name, value in fields.items() if name not in private}
    record = {"fields": {**own, **public}, "has_handlers": caller.user is not None}
    return {**record, "private": [*private], "credentials": private} if private else record


def user_in(record: Record) -> User:
    if isinstance(held := record.get("credentials", {}), dict):
        return User({**record["fields"], **held}, private=held.keys())
    return User(record["fields"], lost=record["private"])
