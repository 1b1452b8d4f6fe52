"""`rotonda prune` and `erase`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from rotonda.cli import _options as shared
from rotonda.cli._output import NEGATIVE, Progress, Refusal, counted, print_json, say
from rotonda.cli._sources import existing, open_database

_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first. A script must give this.")


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Refusal("This cannot be undone, and there is no terminal to ask in. Add --yes.")
    click.confirm(f"{question} This cannot be undone.", abort=True, err=True)


def _counting(thread_ids: Sequence[str], progress: Progress) -> Iterator[str]:
    for number, thread_id in enumerate(thread_ids, 1):
        progress.show(f"Thread {number:,} of {len(thread_ids):,}")
        yield thread_id


@click.command()
@shared.thread_argument("thread_ids", nargs=-1, metavar="[THREAD]...")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Keep each thread's newest N checkpoints.")
@click.option("--older-than", type=shared.Span(), help="Remove only what is older, as in 12h or 30d.")
@click.option("--delete", is_flag=True, help="Remove whole threads, and not just their old checkpoints.")
@click.option(
    "--include-unfinished", is_flag=True, help="With --delete, also threads that wait or were cut off."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@_yes
@shared.database_options
@shared.json_option
def prune(
    thread_ids: tuple[str, ...],
    delete: bool,
    yes: bool,
    db: str | None,
    schema: str | None,
    as_json: bool,
    **rule: Any,
) -> None:
    """Remove old checkpoints, or old threads.

    With no THREAD it takes all of them. Exits with 1 if a thread was skipped.
    """
    if delete and rule["keep"]:
        raise click.UsageError("--delete removes whole threads, so it cannot go with --keep.")
    if rule["include_unfinished"] and not delete:
        raise click.UsageError("--include-unfinished goes with --delete.")
    if not (thread_ids or rule["keep"] or rule["older_than"] is not None):
        raise click.UsageError("Say what to prune: a THREAD, --keep or --older-than.")
    with open_database(db, schema, write=not rule["dry_run"]) as saver, Progress() as progress:
        age = {"older_than": rule["older_than"]} if delete else {}
        named = [existing(saver, name) for name in thread_ids] or saver.threads(**age)
        chosen = [thread.thread_id for thread in named]
        if chosen and not rule["dry_run"]:
            _confirm(f"{'Delete up to' if delete else 'Prune'} {counted(len(chosen), 'thread')}?", yes)
        report = saver.prune(
            _counting(chosen, progress), strategy="delete" if delete else "keep_latest", **rule
        )
    if as_json:
        print_json(report)
    else:
        for name, reason in report.skipped.items():
            say(
                f"Skipped {name}: {reason.replace('include_unfinished=True', '--include-unfinished')}",
                "yellow",
            )
        thinned = f"{counted(report.checkpoints, 'checkpoint')} ({report.bytes:,} bytes) from "
        what = (
            counted(len(report.deleted), "thread")
            if delete
            else thinned + counted(len(report.rewritten), "thread")
        )
        say(f"Would remove {what}." if report.dry_run else f"Removed {what}.")
    sys.exit(NEGATIVE if report.skipped else 0)


@click.command()
@shared.thread_argument("thread_ids", nargs=-1, required=True, metavar="THREAD...")
@_yes
@shared.database_options
@shared.json_option
def erase(thread_ids: tuple[str, ...], yes: bool, db: str | None, schema: str | None, as_json: bool) -> None:
    """Delete threads, and leave none of their bytes in a SQLite file."""
    from rotonda.checkpoint._face import Served, ledger_of

    with open_database(db, schema, write=True) as saver:
        served, chosen = Served(ledger_of(saver)), [*dict.fromkeys(thread_ids)]
        for name in chosen:
            if not served.knows(name):
                existing(saver, name)
        _confirm(f"Erase {counted(len(chosen), 'thread')}?", yes)
        if sys.stderr.isatty():
            say("Erasing. A SQLite file is rebuilt, which takes as long as copying it.", "dim", err=True)
        saver.erase(*chosen)
    if as_json:
        print_json({"erased": chosen})
    else:
        say(f"Erased {counted(len(chosen), 'thread')}.")
