"""Values to bytes and back: exactly, or not at all.

A value is MessagePack. Each other type is an extension that holds a MessagePack array:

| extension | type                         | array                                                      |
|-----------|------------------------------|------------------------------------------------------------|
| 1 to 36   | standard and numpy types     | see `standard.py`                                          |
| 40        | an object with fields        | `"module:Class"`, fields, other state, unset fields' names |
| 41        | an enum member               | class, name, value                                         |
| 42        | a subclass of a built-in     | class, built-in value, attributes                          |
| 43        | a pydantic URL               | class, text                                                |
| 44        | an exception                 | see `exceptions.py`                                        |
| 64 to 76  | a LangChain message          | see `messages.py`                                          |
| 80 to 83  | pandas' frames and indexes   | an Arrow IPC stream, each column's description, the labels |
| 84 to 90  | its range index, its scalars | see `tables.py`                                            |

A pydantic model that was imported from LangGraph has `{"dumped": true}` as its other state.
"""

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
