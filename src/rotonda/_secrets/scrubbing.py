"""Hiding secrets by their values, in prompts and replies, where no key says what a text holds."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from rotonda._secrets.masking import MASK, _parts

_SHORTEST = 4  # a shorter value would be found in any text


class Scrubber:
    """Knows what some values hold under secret `keys`, or in one of pydantic's secret types."""

    def __init__(self, keys: Collection[str], *values: Any) -> None:
        found = {text for text in _secrets_in(values, keys, False, set()) if len(text) >= _SHORTEST}
        quoted = {
            json.dumps(text, ensure_ascii=is_ascii)[1:-1] for text in found for is_ascii in (True, False)
        }
        texts = sorted({*found, *quoted, *(repr(text)[1:-1] for text in found)}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, texts))) if texts else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def scrub(self, data: Any) -> Any:
        """A text, or plain dicts and lists, with each secret hidden."""
        if self._pattern is None:
            return data
        if isinstance(data, str):
            return self._pattern.sub(MASK, data)
        if isinstance(data, dict):
            return {self.scrub(key): self.scrub(item) for key, item in data.items()}
        if isinstance(data, list):
            return [*map(self.scrub, data)]
        return MASK if type(data) in (int, float) and self._pattern.fullmatch(str(data)) else data


def _secrets_in(
    value: Any, keys: Collection[str], is_secret: bool, seen: set[tuple[int, bool]]
) -> Iterator[str]:
    if isinstance(value, (str, int, float, bytes, type)) or value is None:
        if is_secret and value is not None and not isinstance(value, bool):
            yield value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    elif (id(value), is_secret) not in seen:
        seen.add((id(value), is_secret))
        if "_secret_value" in getattr(value, "__dict__", ()):
            parts: Any = vars(value)
        elif is_secret and hasattr(value, "content") and hasattr(value, "type"):
            # A message's role is no secret.
            parts = {0: value.content}
        else:
            parts = dict(enumerate(value)) if isinstance(value, (set, frozenset)) else _parts(value)
        if parts is None and is_secret:
            yield str(value)
        for name, part in (parts or {}).items():
            yield from _secrets_in(part, keys, is_secret or name in keys or name == "_secret_value", seen)
