"""`rotonda check GRAPH`."""

from __future__ import annotations

import os
import sys
import warnings
from dataclasses import replace
from typing import Any, NoReturn

from rotonda.cli._output import NEGATIVE, counted, print_json, say
from rotonda.cli._sources import graph_with_saver, load
from rotonda.errors import GraphCheckError, RotondaWarning
from rotonda.graph._checks import Finding

_COLORS = {"error": "red", "warning": "yellow", "note": None}


def check_graph(target: str, as_json: bool, strict: bool, threads: bool, **database: Any) -> NoReturn:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RotondaWarning)  # compile() would say the same first
        try:
            findings = load(target, passing=(GraphCheckError,)).check()
        except GraphCheckError as error:
            findings, threads = [*error.findings], False
        if threads:
            with graph_with_saver(target, **database) as graph:
                findings += [
                    Finding("stranded-thread", "error", f"Thread {thread_id!r} could not go on. {problem}")
                    for thread_id, problem in graph.check_threads()
                ]
    mistakes = sum(strict or finding.severity != "note" for finding in findings)
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            file = finding.file and finding.file.removeprefix(os.getcwd() + os.sep)
            say(str(replace(finding, file=file)), _COLORS[finding.severity])
        notes = len(findings) - mistakes
        say(
            (counted(mistakes, "mistake") if mistakes else "No mistakes")
            + (f", {counted(notes, 'note')}." if notes else ".")
        )
    sys.exit(NEGATIVE if mistakes else 0)
