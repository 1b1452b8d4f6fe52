"""`rotonda replay` and `save`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from rotonda.cli import _options as shared
from rotonda.cli._output import CANNOT, NEGATIVE, Progress, Refusal, print_json, say
from rotonda.cli._sources import existing, explained, graph_with_saver, may_own, names_of, open_database

if TYPE_CHECKING:
    from rotonda.observe import Replay
    from rotonda.usage import Usage

_CACHE = "replay-cache.db"
_FILTERS = ("status", "metadata", "older_than", "newer_than")


@click.command()
@shared.graph_argument
@shared.thread_argument("thread_ids", nargs=-1, metavar="[THREAD]...")
@click.option("--run", multiple=True, metavar="NODE", help="Run today's code of this node. May be repeated.")
@click.option("--route-only", is_flag=True, help="Only the route must stay the same.")
@click.option(
    "--key", "keys", multiple=True, metavar="KEY", help="The route and this key must. May be repeated."
)
@click.option("--scorer", metavar="MODULE:NAME", help="The route must, and this function scores the rest.")
@click.option("--min-score", type=float, default=0.5, show_default=True)
@click.option(
    "--live", is_flag=True, help="Send the changed model requests, after an estimate of their cost."
)
@click.option(
    "--max-cost", type=click.FloatRange(0), metavar="DOLLARS", help="For --live, which then does not ask."
)
@click.option("--max-tokens", type=click.IntRange(0), help="Likewise.")
@click.option("--yes", "-y", is_flag=True, help="Send with no limit, and do not ask.")
@click.option("--cache", type=click.Path(dir_okay=False), help=f"Keeps live replies.  [default: {_CACHE}]")
@click.option("--status", type=shared.STATUS, multiple=True, help="May be repeated.")
@click.option("--metadata", type=shared.Pair(), multiple=True, help="May be repeated.")
@click.option("--older-than", type=shared.Span(), help="As in 90s, 15m, 12h, 30d or 2w.")
@click.option("--newer-than", type=shared.Span())
@click.option("--limit", "-n", type=click.IntRange(1), help="Only this many threads, the newest.")
@click.option(
    "--workers", type=click.IntRange(1, 256), help="Threads at once.  [default: 8 if live or scored, else 1]"
)
@click.option("--examples", type=click.IntRange(0), help="Of each difference.  [default: 1, and all in JSON]")
@click.option("--junit", type=click.File("w", "utf-8", lazy=False), help="Also write JUnit XML to this file.")
@shared.call_options
@shared.database_options
@shared.reveal_option
@shared.json_option
def replay(
    target: str,
    thread_ids: tuple[str, ...],
    db: str | None,
    schema: str | None,
    limit: int | None,
    examples: int | None,
    junit: TextIO | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Try today's code on recorded threads, and report those that would go otherwise.

    With no THREAD, it takes every thread of the graph that passes the filters. Routers and reducers run, and the
    nodes named with --run. Their models, tools, tasks and questions get recorded results. Nothing is written.

    Exits with 1 if a thread differs, and 2 if a live replay was not accepted or ran out of budget.
    """
    from rotonda import observe
    from rotonda.cli._replay_views import JUnit, print_report

    filters = {name: value for name in _FILTERS if (value := options.pop(name)) not in (None, ())}
    if thread_ids and (filters or limit):
        raise click.UsageError("Name threads, or choose them with filters and --limit, but not both.")
    if "metadata" in filters:
        filters["metadata"] = dict(filters["metadata"])
    _take_live_options(options)
    with graph_with_saver(target, db, schema) as graph, ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # what nodes print
        progress, cases = stack.enter_context(Progress()), junit and stack.enter_context(JUnit(junit, target))
        options["compare"] = _compared(options.pop("route_only"), options.pop("keys"), options.pop("scorer"))
        chosen: Iterable[str] = [existing(graph.checkpointer, name).thread_id for name in thread_ids]
        chosen = chosen or _Threads(graph, target, filters, limit)
        if not (total := sum(1 for _ in chosen)):
            names = " or ".join(map(repr, names_of(graph, target)))
            raise Refusal(
                f"No thread of the graph {names} passes the filters."
                if filters
                else f"There is no thread of the graph {names}. If it is served under another id, put ID= before GRAPH."
            )
        numbers = count(1)

        def each(result: Replay) -> None:
            progress.show(f"Thread {next(numbers):,} of {total:,}")
            if cases:
                cases.add(result)

        kept = examples if as_json or examples is not None else 1
        with explained(ValueError):
            report = observe.replay_threads(graph, chosen, examples=kept, each=each, **options)
        if cases and report.stopped:
            cases.stop(report.stopped)
    print_json(report) if as_json else print_report(report, options["run"])
    sys.exit(CANNOT if report.stopped else 0 if report.passed else NEGATIVE)


@dataclass
class _Threads:
    """The ids of a graph's threads, read anew for each pass."""

    graph: Any
    target: str
    filters: dict[str, Any]
    limit: int | None

    def __iter__(self) -> Iterator[str]:
        rows = self.graph.checkpointer.threads(newest_first=bool(self.limit), **self.filters)
        return islice(
            (row.thread_id for row in rows if may_own(self.graph, self.target, row.graph)), self.limit
        )


def _compared(route_only: bool, keys: tuple[str, ...], scorer: str | None) -> Any:
    from rotonda._base.targets import TargetError, load_object

    if sum(map(bool, (route_only, keys, scorer))) > 1:
        raise click.UsageError("Give one of --route-only, --key and --scorer.")
    if not scorer:
        return "route" if route_only else keys or "state"
    with explained(TargetError):
        if not callable(function := load_object(scorer, Path.cwd())):
            raise Refusal(f"{scorer} is a {type(function).__name__}, and not a function.")
    return function


def _take_live_options(options: dict[str, Any]) -> None:
    """Turn the flags of --live into the arguments of a replay."""
    from rotonda.usage import Budget

    cost, tokens, is_accepted = (options.pop(name) for name in ("max_cost", "max_tokens", "yes"))
    has_limit = cost is not None or tokens is not None
    if not options["live"]:
        if has_limit or options["cache"]:
            raise click.UsageError("--max-cost, --max-tokens and --cache go with --live.")
        return
    with explained(ValueError):
        options["budget"] = Budget(cost=cost, tokens=tokens)
    options.update(cache=options["cache"] or _CACHE, confirm=_confirming(is_accepted or has_limit))


def _confirming(is_accepted: bool) -> Callable[[Usage], bool]:
    def confirm(estimate: Usage) -> bool:
        say(f"To send, by estimate: {estimate}." if estimate.calls else "There is nothing to send.", err=True)
        if is_accepted or not estimate.calls:
            return True
        if not sys.stdin.isatty():
            say("To send it, add --max-cost, --max-tokens or --yes.", err=True)
        return sys.stdin.isatty() and click.confirm("Send?", err=True)

    return confirm


@click.command()
@shared.thread_argument()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@shared.database_options
def save(thread: str, file: Path, db: str | None, schema: str | None) -> None:
    """Save a thread as a readable JSON file for tests, with its secrets masked.

    `rotonda.testing.assert_replays` replays a folder of them.
    """
    from rotonda.testing import save_thread

    if file.suffix != ".json":
        raise click.UsageError(
            f"FILE must end in .json, as in {file.with_suffix('.json') if file.name else 't.json'}."
        )
    with open_database(db, schema) as saver:
        try:
            save_thread(saver, existing(saver, thread).thread_id, file)
        except OSError as error:
            raise Refusal(f"{file} cannot be written: {error.strerror}.") from None
    say(f"Saved {file}. Only secret keys are masked, so read it before you commit it.")
