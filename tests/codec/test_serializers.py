import json
import zlib

import pytest
from langchain_core.messages import AIMessage
from support.stored_values import Box, Invoice, Level

from rotonda._codec import StoredError, decode, encode, fingerprint
from rotonda.checkpoint._delta import rebuild
from rotonda.checkpoint.serde._options import storage_options
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer
from rotonda.errors import CorruptCheckpointError, DecryptionError, RotondaWarning, UnloadableValueError
from rotonda.types import Send

OLD, NEW = b"o" * 32, "n" * 16
BLOB = encode({"card": "4111 1111"})


class Xor:
    def __init__(self, key):
        self.key = key

    def encrypt(self, plaintext):
        return "xor", bytes(byte ^ self.key for byte in plaintext)

    def decrypt(self, ciphername, ciphertext):
        return self.encrypt(ciphertext)[1]


def keyed(*keys):
    return storage_options(EncryptedSerializer.from_keys(*keys))


ENCRYPTING = [EncryptedSerializer.from_keys(OLD), EncryptedSerializer(Xor(7))]


@pytest.mark.parametrize("serde", [JsonPlusSerializer(), *ENCRYPTING])
def test_a_serializer_can_be_used_by_itself(serde):
    assert serde.loads_typed(serde.dumps_typed((Invoice(1),))) == (Invoice(1),)
    assert serde.loads_typed(JsonPlusSerializer().dumps_typed(1)) == 1


def test_pickle_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match="dataclass"):
        JsonPlusSerializer(pickle_fallback=True)


def test_an_allow_list_limits_the_programs_own_classes():
    serde = JsonPlusSerializer(allowed_msgpack_modules=[("support.stored_values", "Invoice"), Box])
    options = storage_options(EncryptedSerializer.from_keys(OLD, serde=serde)).decode_options
    fine = [Invoice(1), Box[int](item=1), AIMessage("a", extra=1), Send("n", {1})]
    assert decode(encode(fine), **options) == fine
    with pytest.raises(UnloadableValueError, match="allowed_msgpack_modules"):
        decode(encode(Level.LOW), **options)
    assert serde.with_msgpack_allowlist([Level]).loads_typed(serde.dumps_typed(Level.LOW)) is Level.LOW
    with pytest.raises(UnloadableValueError):
        JsonPlusSerializer(allowed_msgpack_modules=None).loads_typed(serde.dumps_typed(Invoice(1)))


def test_an_allow_list_reaches_inside_an_exception():
    data = encode(ValueError(Level.LOW))
    assert decode(data).args == (Level.LOW,)
    assert isinstance(decode(data, allowed=frozenset()), StoredError)


@pytest.mark.parametrize("serde", [None, JsonPlusSerializer()])
def test_plain_storage_has_nothing_to_do(serde):
    options = storage_options(serde)
    assert (options.seal, options.unseal, options.decode_options) == (None, None, {})


@pytest.mark.parametrize("serde", ENCRYPTING)
def test_a_sealed_blob_opens_only_in_its_own_place(serde):
    options = storage_options(serde)
    sealed = options.seal(BLOB, b"thread-1")
    assert b"4111" not in sealed
    assert options.unseal(sealed, b"thread-1") == options.unseal(BLOB, b"thread-1") == BLOB
    for blob, place in [(sealed, b"thread-2"), (sealed[:-1] + bytes([sealed[-1] ^ 1]), b"thread-1")]:
        with pytest.raises((CorruptCheckpointError, DecryptionError), match="damaged"):
            options.unseal(blob, place)


@pytest.mark.parametrize("serde", ENCRYPTING)
def test_reading_without_the_serializer_says_that_the_thread_is_encrypted(serde):
    sealed = storage_options(serde).seal(BLOB, b"")
    for pieces in ([sealed], [BLOB, sealed]):
        with pytest.raises(DecryptionError, match="is encrypted"):
            rebuild(pieces)


def test_the_same_value_is_never_encrypted_the_same_way_twice():
    assert len({options.seal(BLOB, b"t") for options in (keyed(OLD), keyed(OLD)) for _ in range(2)}) == 4


def test_a_wrong_key_is_explained():
    with pytest.raises(DecryptionError, match="another key"):
        keyed(NEW).unseal(keyed(OLD).seal(BLOB, b""), b"")
    sealed = storage_options(EncryptedSerializer(Xor(1))).seal(BLOB, b"")
    with pytest.raises(DecryptionError, match="its key"):
        storage_options(EncryptedSerializer(Xor(2))).unseal(sealed, b"")
    with pytest.raises(DecryptionError, match="the cipher that wrote it"):
        keyed(NEW).unseal(sealed, b"")


def test_the_first_key_writes_and_all_of_them_read():
    assert keyed(NEW, OLD).unseal(keyed(OLD).seal(BLOB, b""), b"") == BLOB
    assert keyed(NEW).unseal(keyed(NEW, OLD).seal(BLOB, b""), b"") == BLOB


def test_fingerprints_depend_on_the_key():
    assert len({fingerprint("pin"), keyed(OLD).fingerprint("pin"), keyed(NEW).fingerprint("pin")}) == 3


def test_the_key_can_come_from_the_environment(monkeypatch):
    monkeypatch.delenv("LANGGRAPH_AES_KEY", raising=False)
    with pytest.raises(ValueError, match="LANGGRAPH_AES_KEY"):
        EncryptedSerializer.from_pycryptodome_aes()
    monkeypatch.setenv("LANGGRAPH_AES_KEY", NEW)
    written = EncryptedSerializer.from_pycryptodome_aes().dumps_typed(1)
    assert EncryptedSerializer.from_pycryptodome_aes(key=NEW.encode()).loads_typed(written) == 1


def test_a_short_key_is_refused():
    with pytest.raises(ValueError, match="at least 16 bytes"):
        EncryptedSerializer.from_keys("secret")


def test_a_custom_serializer_gets_every_blob():
    class Compressing(JsonPlusSerializer):
        def dumps_typed(self, obj):
            kind, data = super().dumps_typed(obj)
            return kind, zlib.compress(data)

        def loads_typed(self, data):
            return super().loads_typed((data[0], zlib.decompress(data[1])))

    with pytest.warns(RotondaWarning, match="already encoded"):
        options = storage_options(EncryptedSerializer.from_keys(OLD, serde=Compressing()))
    blob = encode("a" * 5000)
    assert len(options.seal(blob, b"t")) < 200
    assert options.unseal(options.seal(blob, b"t"), b"t") == blob


def test_a_custom_serializer_that_cannot_carry_bytes_is_refused():
    class Json:
        def dumps_typed(self, obj):
            return "json", json.dumps(obj).encode()

        def loads_typed(self, data):
            return json.loads(data[1])

    with pytest.raises(TypeError, match="serde=Json cannot be used"):
        storage_options(Json())
