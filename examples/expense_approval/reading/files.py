"""From a path to text."""

import codecs
import re
from pathlib import Path

MAX_BYTES = 2_000_000


class UnreadableFile(Exception):
    """No report can be read from the file."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableFile(f"it cannot be opened ({error.strerror})") from None
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"it is over the limit of {MAX_BYTES // 1_000_000} MB; split it")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UnreadableFile("it is a workbook or an archive; save the sheet as CSV")
    text = re.sub(r"\r\n?", "\n", _decode(data)).replace("\0", "").replace("\ufeff", "").rstrip("\x1a")
    text = re.sub(r"(?m)^```\w*$", "", text)  # pasted from a chat; the line numbers stay
    if not text.strip():
        raise UnreadableFile("it is empty")
    return text


def _decode(data: bytes) -> str:
    if encoding := _wide_encoding(data):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            raise UnreadableFile(f"it is damaged {encoding.upper()} text; save it again as UTF-8") from None
    # Line by line, because a file that two programs have appended to can hold both encodings.
    return "".join(map(_decode_line, data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)))


def _wide_encoding(data: bytes) -> str | None:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if abs(even - odd) > len(data) / 4:  # with no BOM: most characters have a zero byte, on one side
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace")
