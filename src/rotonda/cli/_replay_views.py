"""The report of a replay, for a person and for CI."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile
from typing import TextIO
from xml.sax.saxutils import escape, quoteattr

from rotonda._base.printable import printable
from rotonda.cli._output import counted, duration, lines, say, tally
from rotonda.cli._tables import Cell, print_table
from rotonda.cli._views import print_changes
from rotonda.observe import Difference, IfEager, Replay, ReplayReport
from rotonda.observe._face import explanation, place_of


def print_report(report: ReplayReport, chosen: Sequence[str]) -> None:
    for result in (result for difference in report.differences for result in difference.examples):
        _print_example(result)
    rows: list[list[Cell]] = [
        [f"{each.count:,}", (each.node, "bold"), each.kind, [*_what(each)]] for each in report.differences
    ]
    print_table(["threads", "node", "kind", "what differs"], rows)
    if rows:
        say()
    if scores := report.scores:
        say(f"Scores: mean {scores.mean:.2f}, lowest {scores.lowest:.2f}, of {scores.count:,}.")
    if report.ran:
        for when, effort in (("Before", report.before), ("After", report.after)):
            say(f"{when + ':':7} {duration(effort.seconds)}" + f", {effort.usage}" * bool(effort.usage.calls))
    elif chosen and report.threads and report.passed:
        say(f"No thread has a step of {', '.join(chosen)} that could be run again.", "yellow")
    _print_if_eager(report.if_eager)
    if report.spent.calls:
        say(f"Sent:   {report.spent}")
    say(
        f"{report.same:,} of {counted(report.threads, 'thread')} the same, {counted(report.steps, 'step')} matched"
        + (f", {report.skipped:,} skipped." if report.skipped else "."),
        "green" if report.passed else "red",
    )
    if report.stopped:
        say(f"It stopped there. {report.stopped}", "red")


def _print_if_eager(found: IfEager) -> None:
    if found.saved < max(found.seconds / 100, 0.01):  # no reason to change
        return
    share = f"{duration(found.saved)} of {duration(found.seconds)} ({found.saved / found.seconds:.0%})"
    say(f'With schedule="eager", these runs would have saved {share}.')
    for node, keys in found.other_state.items():
        say(f"  {node} would not see what other branches wrote to {', '.join(keys)}", "yellow")
    for node in found.fewer_runs:
        say(f"  {node} would run once where its ways in meet", "yellow")


def _print_example(result: Replay) -> None:
    if found := result.divergence:
        say(f"Thread {result.thread_id} differs at step {found.step}, {place_of(found)}", "red")
        say(f"  {found.message}")
        print_changes(found.changes)
        for line in found.request_diff.splitlines()[2:]:
            say(line, {"-": "red", "+": "green"}.get(line[:1], "dim"))
        say()


def _what(difference: Difference) -> Iterator[tuple[str, str]]:
    if difference.route:
        then, now = (tally(side) or "END" for side in difference.route)
        yield f"went to {then}, now goes to {now}", ""
    else:
        kinds = {
            "state": "the state",
            "call": "a call has no record",
            "score": "a low score",
            "error": "an error",
        }
        yield kinds.get(difference.kind, "the Sends"), ""
    for name, counts in difference.answers.items():
        answers = ", ".join(f"{value[:40]} x{count:,}" for value, count in counts.items())
        yield f"people answered{f' {name}' * bool(name)}: {answers}", "yellow"


class JUnit:
    """A test case for each thread. They wait on disk, since the counts come first."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, _attribute(name)
        self._cases = TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        self._tests = self._failures = self._errors = 0

    def add(self, result: Replay) -> None:
        failure = ""
        if found := result.divergence:
            self._failures += 1
            text = escape(lines(explanation(result)))
            failure = f'<failure type="{found.kind}" message={_attribute(found.message)}>{text}</failure>'
        self._add(result.thread_id, failure)

    def stop(self, reason: str) -> None:
        self._errors += 1
        self._add("the other threads", f"<error message={_attribute(reason)}/>")

    def _add(self, name: str, inside: str) -> None:
        self._tests += 1
        self._cases.write(f"<testcase classname={self._name} name={_attribute(name)}>{inside}</testcase>\n")

    def __enter__(self) -> JUnit:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            self.stop(f"{type(error).__name__}: {error}")
        counts = f'tests="{self._tests}" failures="{self._failures}" errors="{self._errors}"'
        self._file.write(f'<?xml version="1.0" encoding="utf-8"?>\n<testsuite name={self._name} {counts}>\n')
        with self._cases:
            self._cases.seek(0)
            shutil.copyfileobj(self._cases, self._file)
        self._file.write("</testsuite>\n")


def _attribute(text: str) -> str:
    return quoteattr(printable(text))
