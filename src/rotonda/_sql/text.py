"""Any Python string as text that a database accepts: NUL and lone surrogates are escaped."""

import re

_UNSAFE = re.compile("[\x00\x01\ud800-\udfff]")
_ESCAPED = re.compile("\x01([0-9a-f]{4})")


def to_text(text: str) -> str:
    """Ordinary text is unchanged, and the result for a prefix is a prefix of the result."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: f"\x01{ord(found[0]):04x}", text)


def from_text(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text) if "\x01" in text else text
