"""How a blob that a serializer has sealed is told from a plain one.

It starts with the byte C1, which MessagePack never uses, and a letter: `A` for the built-in cipher (then
a 4-byte key id, a 12-byte nonce and the ciphertext), `C` for a user's cipher, `S` for a user's
serializer.
"""

from rotonda.errors import CorruptCheckpointError, DecryptionError

SEALED = b"\xc1"  # the one byte that msgpack never uses
AES, CIPHER, CUSTOM = SEALED + b"A", SEALED + b"C", SEALED + b"S"
_NEEDS = {
    AES: "is encrypted. Give its key: serde=EncryptedSerializer.from_keys(key)",
    CIPHER: "is encrypted. Give the cipher that wrote it: serde=EncryptedSerializer(cipher)",
    CUSTOM: "was written through a custom serializer. Give the same one: serde=...",
}


def is_sealed(blob: bytes) -> bool:
    return blob[:1] == SEALED


def unopenable(blob: bytes) -> Exception:
    """The error for a sealed blob that no configured serializer opens."""
    needs = _NEEDS.get(bytes(blob[:2]))
    if needs is None:
        return CorruptCheckpointError("A stored value is damaged: it is sealed in no known way.")
    return DecryptionError(f"The data {needs}.")
