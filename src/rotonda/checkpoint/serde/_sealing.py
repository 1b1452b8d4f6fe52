"""Sealed blobs: the marker byte, a byte for the scheme, and what the scheme makes of the plain blob."""

from __future__ import annotations

import hashlib
import hmac
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from rotonda._base.optional import require
from rotonda._codec import AES, CIPHER, decode, encode
from rotonda.errors import CorruptCheckpointError, DecryptionError


class Sealer(Protocol):
    def seal(self, blob: bytes, context: bytes) -> bytes: ...
    def unseal(self, blob: bytes, context: bytes) -> bytes: ...


class AesKeys:
    """AES-256-GCM. A blob is the header, the id of its key, a random nonce and the ciphertext."""

    def __init__(self, keys: Sequence[bytes | str]) -> None:
        aead = require("cryptography.hazmat.primitives.ciphers.aead", "crypto", "Encryption")
        self._invalid = require("cryptography.exceptions", "crypto", "Encryption").InvalidTag
        secrets = [_checked(key) for key in keys]
        self._ciphers = {
            AES + _derive(key, b"id")[:4]: aead.AESGCM(_derive(key, b"values")) for key in secrets
        }
        self._header = next(iter(self._ciphers))
        self.fingerprint_key = _derive(secrets[0], b"fingerprints")

    def seal(self, blob: bytes, context: bytes) -> bytes:
        header, nonce = self._header, os.urandom(12)
        return b"".join((header, nonce, self._ciphers[header].encrypt(nonce, blob, header + context)))

    def unseal(self, blob: bytes, context: bytes) -> bytes:
        if blob[:2] != AES:
            return blob
        header = bytes(blob[:6])
        if header not in self._ciphers:
            raise DecryptionError(
                f"The data is encrypted with another key (id {header[2:].hex()}; the serializer has "
                f"{', '.join(known[2:].hex() for known in self._ciphers)}). Use the key that wrote it, or "
                "give both: EncryptedSerializer.from_keys(new_key, old_key)."
            )
        try:
            return self._ciphers[header].decrypt(blob[6:18], blob[18:], header + context)  # type: ignore[no-any-return]
        except (self._invalid, ValueError):
            raise _altered() from None

    # As a cipher, for a program that passes one serializer's `cipher` to another.

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        return "aes-gcm", self.seal(plaintext, b"")

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        if ciphertext[:2] != AES:
            raise DecryptionError(
                f"The data was encrypted with {ciphername!r}. Use the cipher that wrote it."
            )
        return self.unseal(ciphertext, b"")


class Wrapped:
    """Passes blobs through a user's pair of functions, from bytes to `(label, bytes)` and back."""

    def __init__(
        self, header: bytes, wrap: Callable[[bytes], Any], unwrap: Callable[[str, bytes], Any]
    ) -> None:
        self._header, self._wrap, self._unwrap = header, wrap, unwrap

    @classmethod
    def cipher(cls, cipher: Any) -> Wrapped:
        return cls(CIPHER, cipher.encrypt, cipher.decrypt)

    def seal(self, blob: bytes, context: bytes) -> bytes:
        # The digest ties the blob to its place, and shows a wrong key even if the cipher does not.
        label, data = self._wrap(_digest(blob, context) + blob)
        return self._header + encode([label, bytes(data)])

    def unseal(self, blob: bytes, context: bytes) -> bytes:
        if blob[:2] != self._header:
            return blob
        stored = decode(blob[2:])
        advice = (
            "Check that the serializer and its key are the ones that wrote it; if so, the value is damaged."
        )
        try:
            opened = bytes(memoryview(self._unwrap(*stored)))
        except Exception as error:
            raise DecryptionError(f"The data could not be decrypted ({error!r}). {advice}") from error
        if not hmac.compare_digest(opened[:8], _digest(opened[8:], context)):
            raise DecryptionError(f"The data could not be decrypted. {advice}")
        return opened[8:]


def _checked(key: bytes | str) -> bytes:
    secret = key.encode() if isinstance(key, str) else key
    if not isinstance(secret, bytes | bytearray) or len(secret) < 16:
        raise ValueError(
            "An encryption key is a random str or bytes of at least 16 bytes. "
            "Make one with: python -c 'import secrets; print(secrets.token_urlsafe(32))'"
        )
    return bytes(secret)


def _derive(key: bytes, purpose: bytes) -> bytes:
    return hmac.digest(key, b"rotonda " + purpose, "sha256")


def _digest(blob: bytes, context: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(context).digest() + blob).digest()[:8]


def _altered() -> CorruptCheckpointError:
    return CorruptCheckpointError(
        "An encrypted value is damaged, or was copied from another row: the key is right, and the value "
        "fails its check. Restore it from a backup."
    )
