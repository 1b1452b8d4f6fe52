"""Sees a run through in a terminal: asks at its pauses, and says how it ended."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NoReturn

import click

from rotonda._base import clock
from rotonda._secrets import without_inputs
from rotonda.cli._options import json_or_text
from rotonda.cli._output import (
    INTERRUPTED,
    NEGATIVE,
    PAUSED,
    Refusal,
    cost,
    lines,
    moment,
    print_json,
    say,
    shown,
)
from rotonda.cli._sources import existing, questions_of, user_traceback
from rotonda.cli._watching import Watcher
from rotonda.constants import INTERRUPT
from rotonda.errors import EmptyInputError, StorageError, ThreadBusyError, UnknownInterruptError
from rotonda.observe import mask, to_json
from rotonda.types import Command, Interrupt


@dataclass
class Attendant:
    graph: Any
    target: str
    thread_id: str
    db: str | None
    answers: Sequence[str]
    ask: bool | None
    by: str | None
    config: dict[str, Any] | None
    context: dict[str, Any] | None
    quiet: bool
    reveal: bool
    as_json: bool
    _output: Any = None

    def __post_init__(self) -> None:
        self._unused = [*self.answers]
        self._watcher = Watcher(self.quiet)
        self.ask = sys.stdin.isatty() and sys.stderr.isatty() if self.ask is None else self.ask
        self._secret = frozenset() if self.reveal else self.graph.secret_keys

    def run(self, input: Any, checkpoint_id: str | None = None) -> NoReturn:
        self._watcher.note(f"Thread {self.thread_id}", "dim")
        self._go(input, checkpoint_id)
        self._see_through()

    def resume(self, answer: str | None, pause_id: str | None) -> NoReturn:
        thread = self._thread()
        questions = questions_of(thread)
        if answer is not None:
            asked = next((pause for pause in questions if pause_id in (None, pause.id)), None)
            if len(questions) > 1 and not pause_id:
                raise Refusal(
                    f"{len(questions)} pauses wait. Say which with --id; `rotonda show` lists them."
                )
            if pause_id and not asked:
                raise Refusal(
                    f"Thread {self.thread_id!r} does not wait for a pause with the id {pause_id!r}."
                )
            value = _parsed(answer, asked)
            self._go(Command(resume={asked.id: value} if asked else value))
        else:
            is_due = thread.wake_at and thread.wake_at <= clock.now()
            can_ask = questions and thread.status == "interrupted" and (self._unused or self.ask)
            if is_due or not can_ask:  # asking needs no run first
                self._go(None)
        self._see_through()

    def fork(self, checkpoint_id: str, values: dict[str, Any], as_node: str | None) -> NoReturn:
        if checkpoint_id == self._thread().head:  # else its finished work and its questions would be kept
            copy = self.graph.aupdate_state(self._config(checkpoint_id), None, "__copy__")
            checkpoint_id = self._watcher.run(copy, "Forking")["configurable"]["checkpoint_id"]
        if values or as_node:
            edit = self.graph.aupdate_state(self._config(checkpoint_id), values or None, as_node)
            checkpoint_id = self._watcher.run(edit, "Updating")["configurable"]["checkpoint_id"]
        self.run(None, checkpoint_id)

    def _see_through(self) -> NoReturn:
        while (thread := self._thread()).status == "interrupted" and (
            input := self._next_input(thread)
        ) is not False:
            self._go(input, may_ask_again=bool(self.ask) and not self._unused)
        if self._unused:
            say(f"The run did not ask for these answers: {shlex.join(self._unused)}", "yellow", err=True)
        self._finish(PAUSED if thread.status == "interrupted" else 0)

    def _next_input(self, thread: Any) -> Any:
        """False if the thread is to stay paused."""
        question = next(iter(questions_of(thread)), None)
        if question and self._unused:
            return Command(resume={question.id: _parsed(self._unused.pop(0), question)})
        if not self.ask or (thread.interrupts and not question):
            return False
        try:
            with redirect_stdout(sys.stderr):
                if question is None:
                    return None if click.confirm("Stopped at a breakpoint. Go on?", True, err=True) else False
                self._show_question(question)
                typed = click.prompt("Answer (Ctrl-D leaves it waiting)", err=True)
        except click.Abort:
            say(err=True)
            return False
        return Command(resume={question.id: _parsed(typed, question)})

    def _show_question(self, pause: Interrupt) -> None:
        value = mask(pause.value, self._secret)
        for key, item in value.items() if type(value) is dict and value else [(None, value)]:
            text = item if isinstance(item, str) else shown(item)
            for line in (text if key is None else f"{key}: {text}").split("\n"):
                say(f"? {line}", "yellow", err=True)
        if schema := pause.response_schema:
            say(f"  expects {_expected(schema)}", "dim", err=True)
        if pause.deadline:
            say(f"  until {moment(pause.deadline)}", "dim", err=True)

    def _go(self, input: Any, checkpoint_id: str | None = None, *, may_ask_again: bool = False) -> None:
        try:
            self._watcher.run(self._stream(input, checkpoint_id), "Waiting for the thread")
        except KeyboardInterrupt:
            say(f"Stopped. To go on: {self._resume_command()}", err=True)
            sys.stderr.flush()
            os._exit(INTERRUPTED)  # a node's thread may still be at work, and its result is no longer wanted
        except (UnknownInterruptError, ThreadBusyError, StorageError, EmptyInputError) as error:
            raise Refusal(str(error)) from None
        except Exception as error:
            thread = self.graph.checkpointer.thread(self.thread_id)
            if thread is None:
                raise Refusal(self._safe(f"The run could not start. {error}")) from None
            if not (isinstance(input, Command) and thread.status == "interrupted"):
                click.echo(lines(self._safe(user_traceback(error))), err=True)
                self._finish(NEGATIVE, error)
            if not may_ask_again:
                raise Refusal(self._safe(f"The answer was not taken. {error}")) from None
            click.echo(lines(self._safe(f"The answer was not taken. {error}")), err=True)

    def _safe(self, error_text: str) -> str:
        return without_inputs(error_text) if self._secret else error_text

    async def _stream(self, input: Any, checkpoint_id: str | None) -> None:
        events = self.graph.astream(
            input,
            self._config(checkpoint_id),
            stream_mode=["tasks", "values"],
            subgraphs=True,
            context=self.context,
            answered_by=self.by,
        )
        async for namespace, mode, data in events:
            if mode == "tasks":
                self._watcher.on_task(namespace, data)
            elif not namespace:
                self._output = data

    def _finish(self, code: int, error: Exception | None = None) -> NoReturn:
        thread, output = self._thread(), mask(self._result(), self._secret)
        if self.as_json:
            facts = {
                "thread_id": self.thread_id,
                "status": thread.status,
                "output": output,
                "spend": thread.spend,
            }
            print_json(
                {
                    **facts,
                    "interrupts": mask([*thread.interrupts], self._secret),
                    **mask({"error": to_json(error)}, self._secret),
                }
            )
        elif code == 0:
            self._watcher.note(f"Done. {cost(thread.spend)}".strip(), "dim")
            for key, value in output.items() if type(output) is dict else [(None, output)]:
                say(shown(value) if key is None else f"{key}: {shown(value)}")
        elif code == NEGATIVE:
            say(f"To try again from there: {self._resume_command()}", err=True)
        else:
            self._say_what_waits(thread)
        sys.exit(code)

    def _say_what_waits(self, thread: Any) -> None:
        questions = questions_of(thread)
        for pause in questions:
            if not self.ask:
                self._show_question(pause)
            which = f" --id {pause.id}" if len(questions) > 1 else ""
            say(f"To answer: {self._resume_command()} ANSWER{which}", err=True)
        if thread.wake_at and not questions:
            say(f"It sleeps until {moment(thread.wake_at)}. `rotonda wake` then continues it.", err=True)
        elif not questions:
            say(f"Stopped at a breakpoint. To go on: {self._resume_command()}", err=True)

    def _result(self) -> Any:
        """The state that was last streamed, as `invoke` would return it."""
        keys, state = self.graph.output_channels, self._output
        if isinstance(keys, str):
            return None if type(state) is dict and INTERRUPT in state else state
        return {key: state[key] for key in keys if key in (state or ())}

    def _thread(self) -> Any:
        return existing(self.graph.checkpointer, self.thread_id)

    def _config(self, checkpoint_id: str | None) -> dict[str, Any]:
        where = {"thread_id": self.thread_id, **({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}
        given = self.config or {}
        return {**given, "configurable": {**given.get("configurable", {}), **where}}

    def _resume_command(self) -> str:
        """A URL is left out, since it may hold a password."""
        db = "" if not self.db else " --db URL" if "://" in self.db else f" --db {shlex.quote(self.db)}"
        return f"rotonda resume{db} {shlex.join([self.target, self.thread_id])}"


def _expected(schema: Mapping[str, Any]) -> str:
    """An object's schema in the shape of the JSON to type. A key with `?` may be left out."""
    if (options := schema.get("anyOf")) and all(isinstance(option, dict) for option in options):
        return " or ".join(shown(option.get("const", option)) for option in options)
    if not (properties := schema.get("properties")):
        return shown(schema.get("enum") or schema)

    def kinds(part: Any) -> str:
        if not isinstance(part, dict):
            return "any"
        part = schema.get("$defs", {}).get(part.get("$ref", "").rpartition("/")[2], part)
        if choices := part.get("enum"):
            return " | ".join(map(shown, choices))
        return " | ".join(map(kinds, part.get("anyOf", ()))) or str(part.get("type", "any"))

    optional = set(properties) - set(schema.get("required", ()))
    fields = (f"{shown(name)}{'?' * (name in optional)}: {kinds(part)}" for name, part in properties.items())
    return f"{{{', '.join(fields)}}}"


def _parsed(answer: str, pause: Interrupt | None) -> Any:
    wants_text = pause and (pause.response_schema or {}).get("type") == "string"
    value = json_or_text(answer)
    return answer if wants_text and not isinstance(value, str) else value
