"""`rotonda threads`, `show`, `blame` and `diff`."""

from __future__ import annotations

import sys
from typing import Any

import click

from rotonda.cli import _options as shared
from rotonda.cli._output import NEGATIVE, print_json
from rotonda.cli._sources import (
    existing,
    explained,
    known,
    open_database,
)

_NO_KEY = "The state has no key"


@click.command()
@click.option("--status", type=shared.STATUS, multiple=True, help="May be repeated.")
@click.option(
    "--graph", metavar="NAME", help="The name that it was compiled with, or the id that it is served under."
)
@click.option("--metadata", type=shared.Pair(), multiple=True, help="May be repeated.")
@click.option("--older-than", type=shared.Span(), help="As in 90s, 15m, 12h, 30d or 2w.")
@click.option("--newer-than", type=shared.Span())
@click.option("--prefix", metavar="TEXT", help="The start of the id.")
@click.option("--limit", "-n", type=click.IntRange(1), default=50, show_default=True)
@click.option("--after", metavar="CURSOR", help="Go on from an earlier page.")
@shared.database_options
@shared.reveal_option
@shared.json_option
def threads(
    db: str | None,
    schema: str | None,
    limit: int,
    after: str | None,
    reveal: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """List threads, newest first."""
    from rotonda.observe._face import masked_thread

    filters.update(status=filters["status"] or None, metadata=dict(filters["metadata"]))
    with open_database(db, schema) as saver, explained(ValueError):
        found = [*saver.threads(newest_first=True, after=after, limit=limit + 1, **filters)]
        page = [thread if reveal else masked_thread(saver, thread) for thread in found[:limit]]
        cursor = page[-1].cursor if len(found) > limit else None
        total = saver.count_threads(**filters) if cursor or after else len(page)
    if as_json:
        print_json({"threads": page, "total": total, "after": cursor})
    else:
        from rotonda.cli._views import print_threads

        print_threads(page, total, cursor)


@click.command()
@shared.thread_argument()
@shared.at_option("--at", "at", "End at this step or checkpoint, not at the latest.")
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=50, show_default=True, help="Checkpoints to show."
)
@click.option("--before", metavar="ID", help="The page before this checkpoint.")
@click.option("--forks", is_flag=True, help="Also the branches that were left.")
@click.option("--key", "keys", multiple=True, metavar="KEY", help="Print only this key's value, in full.")
@shared.database_options
@shared.reveal_option
@shared.json_option
def show(
    thread: str,
    at: int | str | None,
    keys: tuple[str, ...],
    db: str | None,
    schema: str | None,
    reveal: bool,
    as_json: bool,
    **paging: Any,
) -> None:
    """Show what a thread did, its state, and what it waits for."""
    from rotonda.observe import state_at, trail
    from rotonda.observe._face import masked_thread

    with open_database(db, schema) as saver, explained(ValueError):
        row = existing(saver, thread)
        state = state_at(saver, thread, at, reveal=reveal)
        if keys:
            values = {key: state.values[known(key, state.values, _NO_KEY)] for key in keys}
            print_json(values if len(keys) > 1 else values[keys[0]])
            return
        steps = trail(saver, thread, at, reveal=reveal, replies=True, **paging)
        row = row if reveal else masked_thread(saver, row)
    if as_json:
        print_json({"thread": row, "trail": steps, "state": state})
    else:
        from rotonda.cli._views import print_thread

        print_thread(row, steps, state, with_ids=paging["forks"])


@click.command()
@shared.thread_argument()
@click.argument("key")
@shared.at_option("--at", "at", "Look back from this step or checkpoint.")
@click.option("--limit", "-n", type=click.IntRange(1), default=1, show_default=True, help="How many writes.")
@shared.database_options
@shared.reveal_option
@shared.json_option
def blame(
    thread: str,
    key: str,
    at: Any,
    limit: int,
    db: str | None,
    schema: str | None,
    reveal: bool,
    as_json: bool,
) -> None:
    """Say which node and step last set a key.

    Exits with 1 if the key still has its starting value.
    """
    from rotonda import observe

    with open_database(db, schema) as saver:
        existing(saver, thread)
        found: list[observe.Blame] = []
        last = observe.blame(saver, thread, key, at, reveal=reveal)
        while last:
            found.append(last)
            if len(found) == limit:
                break
            last = observe.blame(saver, thread, key, before=last.checkpoint_id, reveal=reveal)
        if not found:
            known(key, observe.state_at(saver, thread, at).values, _NO_KEY)
    if as_json:
        print_json(found)
    else:
        from rotonda.cli._views import print_blame

        print_blame(key, found)
    sys.exit(0 if found else NEGATIVE)


@click.command()
@shared.thread_argument()
@shared.thread_argument("other", required=False)
@shared.at_option(
    "--from", "old", "By default the checkpoint before --to, or THREAD's latest if there is OTHER."
)
@shared.at_option("--to", "new", "By default the latest, of OTHER if it is given.")
@shared.database_options
@shared.reveal_option
@shared.json_option
def diff(
    thread: str, other: str | None, db: str | None, schema: str | None, as_json: bool, **options: Any
) -> None:
    """Compare two checkpoints, or two threads.

    Exits with 1 if their states differ.
    """
    from rotonda import observe

    with open_database(db, schema) as saver:
        for name in filter(None, (thread, other)):
            existing(saver, name)
        found = observe.diff(saver, thread, other, **options)
    if as_json:
        print_json(found)
    else:
        from rotonda.cli._views import print_diff

        print_diff(found)
    sys.exit(NEGATIVE if found.changes else 0)
