"""What a `serde` argument means to a saver, a store or a cache."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rotonda._codec import CUSTOM, encode, fingerprint, is_sealed, unopenable
from rotonda.checkpoint.serde._sealing import AesKeys, Sealer, Wrapped
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer
from rotonda.errors import RotondaWarning


@dataclass(frozen=True, slots=True)
class StorageOptions:
    """`seal` and `unseal` take a blob and bytes that tie it to its place, such as the thread id.

    Both are None when nothing is encrypted; `decode` then explains a sealed blob.
    `unseal` lets a plain one pass.
    """

    seal: Callable[[bytes, bytes], bytes] | None = None
    unseal: Callable[[bytes, bytes], bytes] | None = None
    decode_options: dict[str, Any] = field(default_factory=dict)
    fingerprint_key: bytes = field(default=b"", repr=False)

    def fingerprint(self, value: Any, *, generated_ids: bool = False) -> str:
        """A digest that, under encryption, cannot be used to confirm a guess at the value."""
        return fingerprint(value, key=self.fingerprint_key, generated_ids=generated_ids)


def storage_options(serde: Any) -> StorageOptions:
    sealers: list[Sealer] = []  # the outermost first
    key = b""
    while _behaves_as(serde, EncryptedSerializer):
        if isinstance(serde.cipher, AesKeys):
            key = serde.cipher.fingerprint_key
        sealers.append(serde.cipher if isinstance(serde.cipher, AesKeys) else Wrapped.cipher(serde.cipher))
        serde = serde.serde
    if serde is not None and not _behaves_as(serde, JsonPlusSerializer):
        sealers.append(_custom(serde))
    decode_options = plain_options(serde).decode_options
    if not sealers:
        return StorageOptions(decode_options=decode_options)

    def seal(blob: bytes, context: bytes) -> bytes:
        for sealer in reversed(sealers):
            blob = sealer.seal(blob, context)
        return blob

    def unseal(blob: bytes, context: bytes) -> bytes:
        for sealer in sealers:
            blob = sealer.unseal(blob, context)
        if is_sealed(blob):
            raise unopenable(blob)
        return blob

    return StorageOptions(seal, unseal, decode_options, key)


def plain_options(serde: Any) -> StorageOptions:
    """For values that `serde` is handed afterwards, so that all it says here is which classes may be loaded."""
    while isinstance(serde, EncryptedSerializer):
        serde = serde.serde
    allowed = serde._allowed if isinstance(serde, JsonPlusSerializer) else None
    return StorageOptions(decode_options={} if allowed is None else {"allowed": allowed})


def _behaves_as(serde: Any, cls: type) -> bool:
    methods = ("dumps_typed", "loads_typed")
    return all(
        getattr(getattr(serde, name, None), "__func__", None) is getattr(cls, name) for name in methods
    )


def _custom(serde: Any) -> Sealer:
    """A serializer of the user's own gets each encoded blob, which suits one that compresses or encrypts."""
    name = type(serde).__name__
    try:
        sealer = Wrapped(CUSTOM, serde.dumps_typed, lambda kind, data: serde.loads_typed((kind, data)))
        sealer.unseal(sealer.seal(encode(b"\x00\xff"), b""), b"")
    except Exception as error:
        raise TypeError(
            f"serde={name} cannot be used: its dumps_typed() and loads_typed() must carry a bytes value "
            f"there and back ({error!r}). "
            "Leave serde out, or pass a JsonPlusSerializer or an EncryptedSerializer."
        ) from error
    warnings.warn(
        f"serde={name} will be given values that are already encoded, as bytes. It can compress or encrypt "
        "them, and cannot convert or redact the objects inside: do that in the node that returns them.",
        RotondaWarning,
        stacklevel=4,
    )
    return sealer
