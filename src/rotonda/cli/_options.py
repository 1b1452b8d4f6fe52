"""Arguments and options that several commands share. Nothing heavy is imported here."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

if TYPE_CHECKING:  # generic only in newer versions of click
    _Kind = click.ParamType[Any]
else:
    _Kind = click.ParamType

DEFAULT_DB = "rotonda.db"


def database_options(command: F) -> F:
    command = click.option("--schema", metavar="NAME", help="The PostgreSQL schema.")(command)
    return click.option(
        "--db",
        envvar="ROTONDA_DB",
        metavar="PATH_OR_URL",
        shell_complete=lambda *_: [click.shell_completion.CompletionItem("", type="file")],
        help=f"A SQLite file, or a postgresql:// or redis:// URL.  [default: $ROTONDA_DB or {DEFAULT_DB}]",
    )(command)


def _complete_thread(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from rotonda.cli._sources import open_database

    with suppress(Exception), open_database(context.params.get("db"), context.params.get("schema")) as saver:
        found = saver.threads(prefix=start, newest_first=True, limit=50)
        return [thread.thread_id for thread in found if thread.thread_id.isprintable()]
    return []


def thread_argument(name: str = "thread", **settings: Any) -> Callable[[F], F]:
    return click.argument(name, shell_complete=_complete_thread, **settings)


def _step_or_id(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text


def at_option(flag: str, name: str, help: str, **settings: Any) -> Callable[[F], F]:
    return click.option(flag, name, metavar="STEP_OR_ID", type=_step_or_id, help=help, **settings)


class Json(_Kind):
    """JSON, `@file`, or `-` for standard input."""

    name = "json"

    def __init__(self, *, object_only: bool = False) -> None:
        self._object_only = object_only

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            if value[:1] == "@":
                parsed = json.loads(Path(value[1:]).read_text("utf-8-sig"))
            else:
                parsed = json.loads(sys.stdin.read() if value == "-" else value)
        except OSError as error:
            self.fail(f"{value[1:]!r} cannot be read: {error.strerror}.", param, ctx)
        except (ValueError, RecursionError) as error:
            self.fail(
                f"""It is not JSON ({error}). Write '{{"key": "value"}}', @file.json, or - for stdin.""",
                param,
                ctx,
            )
        if self._object_only and not isinstance(parsed, dict):
            self.fail("""It must be a JSON object, as in '{"key": "value"}'.""", param, ctx)
        return parsed


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=int)  # which refuses NaN and Infinity, as JSON does
    except (ValueError, RecursionError):
        return text


class Span(_Kind):
    name = "age"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not (found := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smhdw])", value)):
            self.fail(f"{value!r} is not an age, such as 90s, 15m, 12h, 30d or 2w.", param, ctx)
        return float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}[found[2]]


class Pair(_Kind):
    name = "key=value"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, Any]:
        key, equals, text = value.partition("=")
        if not (key and equals):
            self.fail(f"{value!r} should look like key=value.", param, ctx)
        return key, json_or_text(text)


def call_options(command: F) -> F:
    """What a run is given besides its input."""
    objects = Json(object_only=True)
    command = click.option("--context", type=objects, help="The run's context.")(command)
    return click.option("--config", type=objects, help="The run's config, or its configurable values.")(
        command
    )


graph_argument = click.argument("target", metavar="GRAPH")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
reveal_option = click.option("--reveal", is_flag=True, help="Show the values of secret keys.")
STATUS = click.Choice(["running", "interrupted", "failed", "done"])
