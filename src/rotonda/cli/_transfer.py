"""`rotonda export` and `import`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rotonda.cli import _options as shared
from rotonda.cli._output import NEGATIVE, Progress, Refusal, print_json, say
from rotonda.cli._sources import encrypting, existing, explained, load_graph, open_database

if TYPE_CHECKING:
    from rotonda.importer import ImportReport

_EXPORT_START, _SQLITE_START = b'{"rotonda_thread"', b"SQLite format 3\0"


@click.command()
@shared.thread_argument()
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="By default, standard output."
)
@click.option("--decrypt", is_flag=True, help="Write encrypted data in the clear.")
@shared.database_options
def export(thread: str, output: Path | None, decrypt: bool, db: str | None, schema: str | None) -> None:
    """Write a thread and its history as JSON Lines.

    `rotonda import` reads it. The values of secret keys are in it.
    """
    with open_database(db, schema) as saver:
        text = saver.export_thread(existing(saver, thread).thread_id, decrypt=decrypt)
    if output is None:
        click.echo(text, nl=False)
        return
    try:
        with open(output, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(text.encode())
    except OSError as error:
        raise Refusal(f"{output} cannot be written: {error.strerror}.") from None


@click.command("import")
@click.argument("source")
@shared.database_options
@click.option("--graph", metavar="GRAPH", help="The threads' graph. The report says when it is needed.")
@click.option("--thread", "threads", multiple=True, metavar="ID", help="Only this thread. May be repeated.")
@click.option("--as", "new_id", metavar="ID", help="Another id for an exported thread.")
@click.option("--source-schema", metavar="NAME", help="The PostgreSQL schema of SOURCE.")
@click.option("--dry-run", is_flag=True, help="Read and convert everything, and write nothing.")
@shared.json_option
def import_(
    source: str,
    graph: str | None,
    threads: tuple[str, ...],
    source_schema: str | None,
    new_id: str | None,
    **options: Any,
) -> None:
    """Bring in an exported thread, or threads and items from LangGraph.

    SOURCE is a file from `rotonda export` (- for standard input), or LangGraph's SQLite file or PostgreSQL
    URL, which may be --db itself. It is only read, and nothing in --db is overwritten, so the command can be
    run again. LANGGRAPH_AES_KEY opens encrypted threads. What is written is encrypted with
    ROTONDA_ENCRYPTION_KEY, or else with that key.

    Exits with 0 if everything is in --db, 1 if something was left behind, and 2 if it could not go on.
    """
    if _is_export(source):
        if graph or threads or source_schema:
            raise click.UsageError("--graph, --thread and --source-schema are for LangGraph's databases.")
        _import_export(source, new_id, **options)
    elif new_id is not None:
        raise click.UsageError("--as is for a file from `rotonda export`.")
    else:
        compiled = load_graph(graph) if graph else None
        _import_langgraph(
            source, graph=compiled, threads=threads or None, source_schema=source_schema, **options
        )


def _is_export(source: str) -> bool:
    if not os.path.isfile(source):
        return source == "-"
    try:
        with open(source, "rb") as file:
            start = file.read(len(_EXPORT_START) + 3)  # it may have gained a byte order mark
    except OSError as error:
        raise Refusal(f"Cannot read {source!r}: {error.strerror}.") from None
    if _EXPORT_START not in start and not start.startswith(_SQLITE_START):
        raise Refusal(
            f"{source!r} is not a SQLite database. Give the file that LangGraph's saver wrote, or an export."
        )
    return _EXPORT_START in start


def _import_export(
    source: str, new_id: str | None, db: str | None, schema: str | None, dry_run: bool, as_json: bool
) -> None:
    text = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    with explained(ValueError):
        with open_database(":memory:", None, create=True) as trial:  # so that a bad export makes no database
            thread_id = trial.import_thread(text, thread_id=new_id)
        if not dry_run:
            with open_database(db, schema, create=True) as saver:
                saver.import_thread(text, thread_id=new_id)
    if as_json:
        print_json({"thread_id": thread_id, "dry_run": dry_run})
    else:
        say(f"The export of thread {thread_id} is whole." if dry_run else f"Imported thread {thread_id}.")


def _import_langgraph(source: str, db: str | None, dry_run: bool, as_json: bool, **options: Any) -> None:
    from rotonda.importer import import_langgraph

    with Progress(at_once=True) as progress, explained(ValueError, TypeError):
        report = import_langgraph(
            source,
            db or shared.DEFAULT_DB,
            key=os.environ.get("LANGGRAPH_AES_KEY") or None,
            serde=encrypting() if os.environ.get("ROTONDA_ENCRYPTION_KEY") else None,
            dry_run=dry_run,
            progress=lambda report: progress.show(_progress_line(report)),
            **options,
        )
    if as_json:
        left = report.items_left.items()
        items = [{"namespace": where, "key": key, "reason": reason} for (where, key), reason in left]
        print_json({**asdict(report), "items_left": items, "dry_run": dry_run})
    else:
        for line in _summary(report, dry_run):
            say(line)
    sys.exit(0 if report.complete else NEGATIVE)


def _progress_line(report: ImportReport) -> str:
    threads = report.threads_imported + report.threads_present + len(report.threads_left)
    items = report.items_imported + report.items_present + len(report.items_left)
    return f"Read {threads:,} of {report.threads_found:,} threads, and {items:,} items"


def _summary(report: ImportReport, dry_run: bool) -> Iterator[str]:
    imported = "to import" if dry_run else "imported"
    yield from (f"Note on thread {name!r}: {note}" for name, note in report.notes.items())
    yield from (f"Left thread {name!r}: {reason}" for name, reason in report.threads_left.items())
    yield from (f"Left item {key!r} in {where!r}: {why}" for (where, key), why in report.items_left.items())
    yield (
        f"Threads: {report.threads_imported:,} {imported} ({report.threads_waiting:,} waiting, "
        f"{report.checkpoints:,} checkpoints), {report.threads_present:,} there already, "
        f"{len(report.threads_left):,} left behind."
    )
    yield (
        f"Items: {report.items_imported:,} {imported}, {report.items_present:,} there already, "
        f"{len(report.items_left):,} left behind."
    )
    if dry_run:
        yield "This was a dry run: nothing was written."
