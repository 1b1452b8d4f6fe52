"""JSON that was shown with masks comes back. A mask stands for the value that it hid, and never replaces it."""

import json
from collections.abc import Callable, Collection
from typing import Any

from rotonda._secrets.masking import MASK, mask

_OVERWRITE = "__overwrite__"


def masked_keys(value: Any) -> set[str]:
    """The keys that hold a mask, at any depth."""
    if isinstance(value, dict):
        own = {key for key, part in value.items() if part == MASK}
        return own.union(*map(masked_keys, value.values()))
    return set().union(*map(masked_keys, value)) if isinstance(value, list) else set()


def unmask(new: Any, old: Any, keys: Collection[str], unknown: Callable[[str], None]) -> Any:
    """`new`, with what `old` has in the place of each mask under one of `keys`.

    Where that cannot be told, `unknown` is called with the key, which is left out unless it raises.
    """
    if isinstance(new, list):
        partners = _partners(new, old if isinstance(old, list) else [], keys)
        return [unmask(item, partner, keys, unknown) for item, partner in zip(new, partners, strict=True)]
    if not isinstance(new, dict):
        return new
    known = {_OVERWRITE: old} if _OVERWRITE in new else old if isinstance(old, dict) else {}
    restored = {}
    for key, part in new.items():
        if key not in keys or part not in (MASK, {_OVERWRITE: MASK}):
            restored[key] = unmask(part, known.get(key), keys, unknown)
        elif key in known:
            restored[key] = known[key]
        else:
            unknown(key)
    return restored


def unmask_update(update: Any, state: Any, keys: Collection[str], unknown: Callable[[str], None]) -> Any:
    """A masked key of the state itself is not written at all, since its reducer might count it twice."""
    if isinstance(update, dict) and isinstance(state, dict):
        hidden = [key for key in keys if key in state and update.get(key) == MASK]
        update = {key: part for key, part in update.items() if key not in hidden}
    return unmask(update, state, keys, unknown)


def _partners(new: list[Any], old: list[Any], keys: Collection[str]) -> list[Any]:
    """The old item that each new one was, or None. A guess could give one item the secret of another."""
    if not (old and masked_keys(new)):
        return [None] * len(new)

    def look(item: Any) -> str:
        has_id = isinstance(item, dict) and item.get("id") not in (None, MASK) and "id" not in keys
        return json.dumps(["id", item["id"]] if has_id else mask(item, keys), sort_keys=True)

    new_looks, old_looks = [*map(look, new)], [*map(look, old)]
    if len(new) == len(old):
        changed = [(now, was) for now, was in zip(new_looks, old_looks, strict=True) if now != was]
        if len(changed) <= 1 and not any(
            now in old_looks or was.startswith('["id", ') for now, was in changed
        ):
            return old
    alike: dict[str, Any] = {}
    for item, shown in zip(old, old_looks, strict=True):
        alike[shown] = item if alike.get(shown, item) == item else None
    return [alike.get(shown) for shown in new_looks]
