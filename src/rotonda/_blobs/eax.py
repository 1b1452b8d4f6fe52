"""Opens AES-EAX, which LangGraph's `EncryptedSerializer` writes and `cryptography` has only the parts of."""

from hmac import compare_digest

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.cmac import CMAC

from rotonda._blobs.values import CannotCarry


def decrypt(key: bytes, data: bytes) -> bytes:
    nonce, tag, ciphertext = data[:16], data[16:32], data[32:]
    aes = algorithms.AES(key)

    def mac(tweak: int, message: bytes) -> bytes:
        cmac = CMAC(aes)
        cmac.update(tweak.to_bytes(16, "big") + message)
        return cmac.finalize()

    counter = mac(0, nonce)
    expected = bytes(a ^ b ^ c for a, b, c in zip(counter, mac(1, b""), mac(2, ciphertext), strict=True))
    if not compare_digest(tag, expected):
        raise CannotCarry("The key does not open it, or a row is damaged. Import again with its own key.")
    return Cipher(aes, modes.CTR(counter)).decryptor().update(ciphertext)
