"""What a terminal shows of a run that is under way."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Coroutine
from contextlib import redirect_stdout
from typing import Any

from rotonda.cli._output import Progress, duration, say, tally


class Watcher:
    """It also stands in for standard output, so that what nodes print goes to stderr, clear of the result."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._progress = Progress()
        self._running: dict[str, tuple[str, float]] = {}  # name and start, by task id

    def run(self, work: Coroutine[Any, Any, Any], doing: str) -> Any:
        """Run `work` under a line that counts the seconds, and names the running nodes or else `doing`."""
        self._running.clear()
        with redirect_stdout(self), self._progress:
            return asyncio.run(self._watch(work, doing))

    async def _watch(self, work: Coroutine[Any, Any, Any], doing: str) -> Any:
        task, started = asyncio.ensure_future(work), time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=0.1))[0]:
                if (seconds := time.monotonic() - started) > 0.7 and not self._quiet:
                    nodes = tally(name for name, _ in self._running.values())
                    self._progress.show(f"  {nodes or doing} … {seconds:.0f} s")
        except asyncio.CancelledError:  # Ctrl-C: the run stores what has finished
            task.cancel()
            await asyncio.wait([task])
            raise
        return task.result()

    def on_task(self, namespace: tuple[str, ...], task: dict[str, Any]) -> None:
        """Takes an event of the `tasks` stream."""
        name = "|".join([*(part.partition(":")[0] for part in namespace if ":" in part), task["name"]])
        now = time.monotonic()
        if "result" not in task:
            self._running[task["id"]] = name, now
            return
        took = duration(now - self._running.pop(task["id"], (name, now))[1])
        keys = ", ".join(key for key in task["result"] if not key.startswith("__"))
        if task["error"]:
            self.note(f"✗ {name}  {took}", "red")
        elif task["interrupts"]:
            self.note(f"‖ {name}  paused", "yellow")
        else:
            self.note(f"✓ {name}  {took}  {keys}".rstrip(), "green")

    def note(self, text: str, color: str) -> None:
        self._progress.clear()
        if not self._quiet:
            say(text, color, err=True)

    def write(self, text: str) -> int:
        self._progress.clear()
        return sys.stderr.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)
