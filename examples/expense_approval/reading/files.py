"""From a path to text."""

import re
from pathlib import Path

MAX_BYTES = 2_000_000
_REMEDY = "save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"


class UnreadableFile(Exception):
    """No report can be read from the file."""


def read_text(path: Path, encoding: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableFile(f"it cannot be opened ({error.strerror})") from None
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"it is over the limit of {MAX_BYTES // 1_000_000} MB; split it")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UnreadableFile("it is a workbook or an archive; save the sheet as CSV")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise UnreadableFile(f"--encoding {encoding} names no text encoding") from None
    except UnicodeDecodeError as error:
        raise UnreadableFile(f"byte {error.start + 1} is not {encoding} text; {_REMEDY}") from None
    text = re.sub(r"\r\n?", "\n", text).replace("\ufeff", "").rstrip("\0\x1a")
    if "\0" in text:
        raise UnreadableFile(f"it holds NUL characters, so it is not {encoding} text; {_REMEDY}")
    text = re.sub(r"(?m)^```\w*$", "", text)  # pasted from a chat; the line numbers stay
    if not text.strip():
        raise UnreadableFile("it is empty")
    return text
