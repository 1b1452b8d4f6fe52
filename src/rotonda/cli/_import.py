"""`rotonda import`."""

import json
import os
import sys
import time
from dataclasses import asdict
from importlib import import_module
from typing import Any

import click

from rotonda.errors import MissingExtraError, StorageError
from rotonda.importer import ImportReport, import_langgraph

LEFT_BEHIND, CANNOT_RUN = 1, 2


class _Refusal(click.ClickException):
    exit_code = CANNOT_RUN


@click.command("import")
@click.argument("source")
@click.option("--db", required=True, metavar="TARGET", help="A path or URL. It may be the same as SOURCE.")
@click.option("--graph", metavar="MODULE:NAME", help="The threads' graph. The report says when it is needed.")
@click.option("--thread", "threads", multiple=True, metavar="ID", help="Only this thread. May be repeated.")
@click.option("--source-schema", metavar="NAME", help="The PostgreSQL schema of SOURCE.")
@click.option("--schema", metavar="NAME", help="The PostgreSQL schema of TARGET.")
@click.option("--dry-run", is_flag=True, help="Read and convert everything, and write nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def import_(
    source: str, db: str, graph: str | None, threads: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Bring threads and stored items over from LangGraph.

    SOURCE is its SQLite file or PostgreSQL URL. It is only read, and nothing in TARGET is overwritten, so
    the command can be run again. Set LANGGRAPH_AES_KEY for encrypted threads; TARGET is then encrypted with
    the same key.

    Exits with 0 if everything is in TARGET, 1 if something was left behind, and 2 if it could not go on.
    """
    progress = _Progress()
    try:
        report = _importer_for(source)(
            source,
            db,
            graph=_load(graph) if graph else None,
            threads=threads or None,
            key=os.environ.get("LANGGRAPH_AES_KEY") or None,
            progress=progress.show,
            **options,
        )
    except (StorageError, MissingExtraError, ValueError, TypeError) as error:
        raise _Refusal(_printable(str(error))) from error
    finally:
        progress.clear()
    click.echo(_as_json(report, options["dry_run"]) if as_json else _as_text(report, options["dry_run"]))
    sys.exit(0 if report.complete else LEFT_BEHIND)


def _importer_for(source: str) -> Any:
    """The one place that tells kinds of source apart."""
    if os.path.isfile(source):
        try:
            with open(source, "rb") as file:
                start = file.read(16)
        except OSError as error:
            raise _Refusal(f"Cannot read {source!r}: {error.strerror}.") from error
        if start != b"SQLite format 3\0":
            raise _Refusal(
                f"{source!r} is not a SQLite database. Give the file that LangGraph's saver wrote."
            )
    return import_langgraph


def _load(target: str) -> Any:
    module, _, name = target.rpartition(":")
    sys.path.insert(0, os.getcwd())
    try:
        return getattr(import_module(module), name)
    except Exception as error:
        raise _Refusal(
            f"Cannot load the graph {target!r}: {error!r}. Name a module and a compiled graph in it, "
            "as in --graph app.flow:graph."
        ) from error


class _Progress:
    """One line that is redrawn in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._in_terminal = sys.stderr.isatty()
        self._due = 0.0

    def show(self, report: ImportReport) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (0.1 if self._in_terminal else 5)
        threads = report.threads_imported + report.threads_present + len(report.threads_left)
        items = report.items_imported + report.items_present + len(report.items_left)
        line = f"Read {threads:,} of {report.threads_found:,} threads, and {items:,} items"
        click.echo(f"\r{line}" if self._in_terminal else line, err=True, nl=not self._in_terminal)

    def clear(self) -> None:
        if self._in_terminal:
            click.echo("\r\x1b[K", err=True, nl=False)


def _as_json(report: ImportReport, dry_run: bool) -> str:
    items = [
        {"namespace": namespace, "key": key, "reason": reason}
        for (namespace, key), reason in report.items_left.items()
    ]
    return json.dumps({**asdict(report), "items_left": items, "dry_run": dry_run}, indent=2)


def _as_text(report: ImportReport, dry_run: bool) -> str:
    imported = "to import" if dry_run else "imported"
    lines = [
        *(f"Note on thread {name!r}: {note}" for name, note in report.notes.items()),
        *(f"Left thread {name!r}: {reason}" for name, reason in report.threads_left.items()),
        *(f"Left item {key!r} in {where!r}: {reason}" for (where, key), reason in report.items_left.items()),
        f"Threads: {report.threads_imported:,} {imported} ({report.threads_waiting:,} waiting, "
        f"{report.checkpoints:,} checkpoints), {report.threads_present:,} there already, "
        f"{len(report.threads_left):,} left behind.",
        f"Items: {report.items_imported:,} {imported}, {report.items_present:,} there already, "
        f"{len(report.items_left):,} left behind.",
        *(["This was a dry run: nothing was written."] if dry_run else []),
    ]
    return "\n".join(map(_printable, lines))


def _printable(text: str) -> str:
    """A reason may quote the database, which must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
