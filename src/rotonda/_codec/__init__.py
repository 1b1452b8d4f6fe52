"""Values to bytes and back: exactly, or not at all. `docs/stored-values.md` describes the format."""

from rotonda._codec import messages, named
from rotonda._codec.classes import dotted, name_of, register_former_name
from rotonda._codec.exceptions import StoredError, stand_in
from rotonda._codec.form import SCALARS, Closed, Form, Refusal, Unloaded
from rotonda._codec.forms import Holding, form_of, holding_of
from rotonda._codec.messages import KIND_OF_CLASS
from rotonda._codec.named import ENUM
from rotonda._codec.readable import from_readable, to_readable
from rotonda._codec.reader import damaged, decode, decode_closed, decode_each, label_of
from rotonda._codec.records import DUMPED, RECORD
from rotonda._codec.sealed import AES, CIPHER, CUSTOM, is_sealed, unopenable
from rotonda._codec.standard import BUILDERS, FORMS
from rotonda._codec.writer import MAX_BYTES, MAX_DEPTH, encode, encode_as, fingerprint, refusal

__all__ = [
    "AES",
    "BUILDERS",
    "CIPHER",
    "CUSTOM",
    "DUMPED",
    "ENUM",
    "FORMS",
    "KIND_OF_CLASS",
    "MAX_BYTES",
    "MAX_DEPTH",
    "RECORD",
    "SCALARS",
    "Closed",
    "Form",
    "Holding",
    "Refusal",
    "StoredError",
    "Unloaded",
    "damaged",
    "decode",
    "decode_closed",
    "decode_each",
    "dotted",
    "encode",
    "encode_as",
    "fingerprint",
    "form_of",
    "from_readable",
    "holding_of",
    "is_sealed",
    "label_of",
    "messages",
    "name_of",
    "named",
    "refusal",
    "register_former_name",
    "stand_in",
    "to_readable",
    "unopenable",
]
