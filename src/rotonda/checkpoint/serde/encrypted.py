"""Encryption at rest."""

from __future__ import annotations

import os
from typing import Any, Protocol

from rotonda.checkpoint.serde._sealing import AesKeys
from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer

__all__ = ["EncryptedSerializer"]


class _Cipher(Protocol):
    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]: ...
    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes: ...


class EncryptedSerializer:
    """Encrypts what `serde` writes. Data from before encryption was turned on can still be read.

    `from_keys` uses the built-in cipher. A `cipher` of your own follows `CipherProtocol`.
    """

    def __init__(self, cipher: _Cipher, serde: Any = None) -> None:
        if not all(callable(getattr(cipher, method, None)) for method in ("encrypt", "decrypt")):
            raise TypeError(
                "EncryptedSerializer takes an object with encrypt() and decrypt(), "
                f"not a {type(cipher).__name__}. To use a key: EncryptedSerializer.from_keys(key)."
            )
        self.cipher = cipher
        self.serde = JsonPlusSerializer() if serde is None else serde

    @classmethod
    def from_keys(cls, key: bytes | str, *older_keys: bytes | str, serde: Any = None) -> EncryptedSerializer:
        """AES-256-GCM. The first key writes, and all of them read, so that keys can be rotated."""
        return cls(AesKeys([key, *older_keys]), serde)

    @classmethod
    def from_pycryptodome_aes(cls, serde: Any = None, **kwargs: Any) -> EncryptedSerializer:
        """`from_keys` with `key=`, or else with the environment variable `LANGGRAPH_AES_KEY`."""
        key = kwargs.pop("key", None)
        if key is None:
            key = os.environ.get("LANGGRAPH_AES_KEY")
        if kwargs:
            raise TypeError(
                f"Rotonda always encrypts with AES-256-GCM and a fresh nonce. Leave out: {', '.join(kwargs)}."
            )
        if key is None:
            raise ValueError("The LANGGRAPH_AES_KEY environment variable is not set. Set it, or pass key=...")
        return cls.from_keys(key, serde=serde)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """The names of the format and the cipher, and `obj` encrypted."""
        kind, data = self.serde.dumps_typed(obj)
        cipher_name, ciphertext = self.cipher.encrypt(data)
        return f"{kind}+{cipher_name}", ciphertext

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """The value that `dumps_typed`, or the inner serializer by itself, turned into `data`."""
        kind, encrypted, cipher_name = data[0].partition("+")
        return self.serde.loads_typed(
            (kind, self.cipher.decrypt(cipher_name, data[1])) if encrypted else data
        )
