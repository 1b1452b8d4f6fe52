"""Stores requests without ever writing their credentials in the clear."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence, Set
from typing import Any

from rotonda._secrets import looks_secret, names_credential
from rotonda.checkpoint._face import is_plain, seal, unseal
from rotonda.errors import DecryptionError

HIDDEN = "<credential>"

_PARTS = ("config", "context")
_USER = "_user"  # its credentials are all under one key, and are missed only by a node that reads them

Document = dict[str, Any]


class MissingCredentialsError(RuntimeError):
    """Credentials were held in memory only, by a process that has ended."""


class Vault:
    """With a key, a whole document is encrypted. With none, its credentials stay in this process."""

    def __init__(self, keys: Sequence[str | bytes], savers_serde: Any = None) -> None:
        """Without keys, it encrypts if the saver does: a run's input is as private as its checkpoints."""
        self.serde: Any = None
        if keys:
            from rotonda.checkpoint.serde.encrypted import EncryptedSerializer

            self.serde = EncryptedSerializer.from_keys(*keys)
        self._cipher = getattr(self.serde or savers_serde, "cipher", None)
        self._held: dict[str, Document] = {}
        self._ended: dict[str, set[str]] = {}  # by thread, its ended runs that are still held

    def close(self, name: str, document: Document) -> str:
        """The text to store for `document`."""
        if self._cipher:
            return seal(self._cipher, json.dumps(document))
        public = without_credentials(document)
        if public != document:
            self._held[name] = {part: document[part] for part in (*_PARTS, _USER) if part in document}
        else:
            self.forget(name)  # or an earlier document's settings would be laid over this one
        return json.dumps(public)

    def open(self, name: str, text: str) -> Document:
        """The document, with the credentials that are still known."""
        if is_plain(text):
            return {**json.loads(text), **self._held.get(name, {})}
        if not self._cipher:
            raise DecryptionError(
                "This record is encrypted. Start the server with ROTONDA_ENCRYPTION_KEY set."
            )
        return dict(json.loads(unseal(self._cipher, text)))

    def show(self, text: str) -> Document:
        return without_credentials(self.open("", text))

    def holds(self, name: str) -> bool:
        return name in self._held

    def holds_for(self, thread_id: str) -> bool:
        return thread_id in self._ended

    def keep_only(self, thread_id: str, ended: str = "", needed: Set[str] = frozenset()) -> None:
        """Of a thread's ended runs, which `ended` now joins, forget those that are not `needed`."""
        names = {*self._ended.pop(thread_id, ()), ended} & self._held.keys()
        for name in names - needed:
            del self._held[name]
        if kept := names & needed:
            self._ended[thread_id] = kept

    def forget(self, name: str) -> None:
        self._held.pop(name, None)

    def rename(self, name: str, new_name: str) -> None:
        self.forget(new_name)
        if held := self._held.pop(name, None):
            self._held[new_name] = held


def without_credentials(document: Document) -> Document:
    public = {key: _hide(value) if key in _PARTS else value for key, value in document.items()}
    if "credentials" in (document.get(_USER) or ()):
        public[_USER] = {**document[_USER], "credentials": HIDDEN}
    return public


def _hide(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: HIDDEN if isinstance(item, str | dict | list) and names_credential(key) else _hide(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_hide(item) for item in value]
    return HIDDEN if looks_secret(value) else value


def with_credentials(document: Document, earlier: Document) -> Document:
    """What is hidden in `document` is as `earlier` has it in that place."""
    return {
        key: _reveal(value, earlier.get(key)) if key in _PARTS else value for key, value in document.items()
    }


def _reveal(value: Any, earlier: Any) -> Any:
    if isinstance(value, dict) and isinstance(earlier, dict):
        return {key: _reveal(item, earlier.get(key)) for key, item in value.items()}
    if isinstance(value, list) and _hide(earlier) == value:  # in a changed list, a place says nothing
        return earlier
    return earlier if value == HIDDEN and earlier is not None else value


def require_credentials(document: Document) -> None:
    if missing := [path for part in _PARTS for path in _hidden_in(document.get(part), part)]:
        raise MissingCredentialsError(
            f"This run needs {', '.join(missing)}, which the server held only in memory and lost when it "
            "restarted. Start the run again with them. Set ROTONDA_ENCRYPTION_KEY to have them stored."
        )


def _hidden_in(value: Any, path: str) -> Iterator[str]:
    if value == HIDDEN:
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _hidden_in(item, f"{path}.{key}")
