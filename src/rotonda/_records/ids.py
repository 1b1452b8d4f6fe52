"""Ids of checkpoints, tasks and pauses."""

import os
import time
from hashlib import blake2b

_GREGORIAN_TO_UNIX = 0x01B21DD213814000  # UUID clocks count 100 ns ticks from 1582


def _draw_suffix() -> None:
    global _suffix
    digits = os.urandom(8).hex()
    _suffix = f"8{digits[:3]}-{digits[4:]}"


_suffix = ""
_last_tick = 0
_draw_suffix()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_draw_suffix)


def checkpoint_id(after: str | None = None) -> str:
    """A version 6 UUID. It sorts after `after` even if the clock was set back, or is another host's."""
    global _last_tick
    # No call between reading and writing the last tick, so threads cannot draw the same one.
    now = time.time_ns() // 100 + _GREGORIAN_TO_UNIX
    tick = _last_tick = now if now > _last_tick else _last_tick + 1
    digits = hex(tick)  # "0x" and 15 digits, until the year 5236
    new = f"{digits[2:10]}-{digits[10:14]}-6{digits[14:]}-{_suffix}"
    if after is None or new > after:
        return new
    _last_tick = max(_last_tick, int(after[:8] + after[9:13] + after[15:18], 16))
    return checkpoint_id()


def digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def task_id(checkpoint: str, slot: str) -> str:
    """The same in every process that runs this slot of this checkpoint."""
    digits = digest(f"{checkpoint}|{slot}")
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def interrupt_id(task: str, position: int) -> str:
    """The id of the question that a task asks at this position, counting from 0."""
    return digest(f"{task}?{position}")
