"""Values to bytes and back: exactly, or not at all. `docs/stored-values.md` describes the format."""

from rotonda.checkpoint._codec.classes import register_former_name
from rotonda.checkpoint._codec.exceptions import StoredError
from rotonda.checkpoint._codec.form import Unloaded
from rotonda.checkpoint._codec.reader import decode, decode_each
from rotonda.checkpoint._codec.writer import MAX_BYTES, MAX_DEPTH, encode, encode_as, fingerprint, refusal

__all__ = [
    "MAX_BYTES",
    "MAX_DEPTH",
    "StoredError",
    "Unloaded",
    "decode",
    "decode_each",
    "encode",
    "encode_as",
    "fingerprint",
    "refusal",
    "register_former_name",
]
