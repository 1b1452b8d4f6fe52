"""Saved threads as a regression test."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from rotonda._base.diagnostics import listed
from rotonda.observe._face import Options, Replayer, explanation
from rotonda.testing._thread_files import load_thread


def assert_replays(graph: Any, path: str | os.PathLike[str], **options: Unpack[Options]) -> None:
    """Replay a file from `rotonda save`, or each in a folder, and fail if any differs. `options` are `replay`'s.

    A node in `run` at which a saved thread failed must now get past that.
    """
    __tracebackhide__ = True
    files = sorted(Path(path).rglob("*.json")) if os.path.isdir(path) else [Path(path)]
    if not (files and files[0].exists()):
        raise FileNotFoundError(
            f"There are no thread files at {os.path.abspath(path)}. Make one with `rotonda save`."
        )
    with Replayer(graph, None, **options) as replayer:
        results = {file: replayer.saved_thread(*load_thread(file)) for file in files}
    if differing := [f"{file}: {explanation(result)}" for file, result in results.items() if not result.same]:
        raise AssertionError("\n\n".join([f"{len(differing)} of {len(files)} threads differ.", *differing]))
    if not any(result.ran if options.get("run") else result.steps for result in results.values()):
        what = f"step of {listed(options['run'])}" if options.get("run") else "step"
        raise AssertionError(
            f"Nothing was tested: the threads at {path} have no {what} that can be replayed."
        )
