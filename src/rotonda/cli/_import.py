"""`rotonda import`."""

import json
import os
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from rotonda.cli._output import Progress, Refusal, printable
from rotonda.cli._sources import load_graph
from rotonda.cli._upkeep import import_export, is_export
from rotonda.errors import MissingExtraError, StorageError

if TYPE_CHECKING:
    from rotonda.importer import ImportReport

LEFT_BEHIND = 1


@click.command("import")
@click.argument("source")
@click.option("--db", required=True, metavar="TARGET", help="A path or URL. It may be the same as SOURCE.")
@click.option("--graph", metavar="MODULE:NAME", help="The threads' graph. The report says when it is needed.")
@click.option("--thread", "threads", multiple=True, metavar="ID", help="Only this thread. May be repeated.")
@click.option("--as", "new_id", metavar="ID", help="Another id for an exported thread.")
@click.option("--source-schema", metavar="NAME", help="The PostgreSQL schema of SOURCE.")
@click.option("--schema", metavar="NAME", help="The PostgreSQL schema of TARGET.")
@click.option("--dry-run", is_flag=True, help="Read and convert everything, and write nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def import_(
    source: str,
    db: str,
    graph: str | None,
    threads: tuple[str, ...],
    new_id: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Bring in an exported thread, or threads and items from LangGraph.

    SOURCE is a file from `rotonda export` (- for standard input), or LangGraph's SQLite file or PostgreSQL
    URL. It is only read, and nothing in TARGET is overwritten, so the command can be run again. Set
    LANGGRAPH_AES_KEY for encrypted threads; TARGET is then encrypted with the same key.

    Exits with 0 if everything is in TARGET, 1 if something was left behind, and 2 if it could not go on.
    """
    if is_export(source):
        if graph or threads or options["source_schema"]:
            raise click.UsageError("--graph, --thread and --source-schema are for LangGraph's databases.")
        import_export(source, db, options["schema"], new_id, options["dry_run"], as_json)
        return
    if new_id is not None:
        raise click.UsageError("--as is for a file from `rotonda export`.")
    progress = Progress(at_once=True)
    try:
        report = _importer_for(source)(
            source,
            db,
            graph=load_graph(graph) if graph else None,
            threads=threads or None,
            key=os.environ.get("LANGGRAPH_AES_KEY") or None,
            progress=lambda report: progress.show(_progress_line(report)),
            **options,
        )
    except (StorageError, MissingExtraError, ValueError, TypeError) as error:
        raise Refusal(str(error)) from error
    finally:
        progress.clear()
    click.echo(_as_json(report, options["dry_run"]) if as_json else _as_text(report, options["dry_run"]))
    sys.exit(0 if report.complete else LEFT_BEHIND)


def _importer_for(source: str) -> Any:
    from rotonda.importer import import_langgraph

    if os.path.isfile(source):
        try:
            with open(source, "rb") as file:
                start = file.read(16)
        except OSError as error:
            raise Refusal(f"Cannot read {source!r}: {error.strerror}.") from error
        if start != b"SQLite format 3\0":
            raise Refusal(
                f"{source!r} is not a SQLite database. Give the file that LangGraph's saver wrote, or an export."
            )
    return import_langgraph


def _progress_line(report: "ImportReport") -> str:
    threads = report.threads_imported + report.threads_present + len(report.threads_left)
    items = report.items_imported + report.items_present + len(report.items_left)
    return f"Read {threads:,} of {report.threads_found:,} threads, and {items:,} items"


def _as_json(report: "ImportReport", dry_run: bool) -> str:
    items = [
        {"namespace": namespace, "key": key, "reason": reason}
        for (namespace, key), reason in report.items_left.items()
    ]
    return json.dumps({**asdict(report), "items_left": items, "dry_run": dry_run}, indent=2)


def _as_text(report: "ImportReport", dry_run: bool) -> str:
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
    return "\n".join(map(printable, lines))
