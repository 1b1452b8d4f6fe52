"""The commands. Each is a process of its own, and they share nothing but one SQLite file."""

import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import click

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import StorageError, ThreadBusyError

from . import made_up
from .demo import demo
from .desk import Desk, Filing, Refused
from .display import details, plain, say, show_case, show_question, show_trail, summary
from .questions import CORRECTABLE, OUTCOMES
from .reading import BadValue, DateOrder, Problem, UnreadableFile, read_file
from .report import Report
from .reviewers import SetupError, configured_reviewer

_database = click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default="expenses.db",
    envvar="EXPENSE_DB",
    show_default=True,
    show_envvar=True,
    help="The SQLite file.",
)
_report_id = click.argument("report_id", metavar="ID")


@click.group(commands=[demo])
def expenses() -> None:
    """Run the expense-approval example on your own reports."""


@expenses.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--dates", type=click.Choice(get_args(DateOrder)), help="How to read a date such as 02/03/2025."
)
@click.option("--encoding", default="utf-8", show_default=True, help="The file's, such as cp1252 or utf-16.")
@click.option("--dry-run", is_flag=True, help="Show how the file is read, and submit nothing.")
@_database
def submit(file: Path, dates: DateOrder | None, encoding: str, dry_run: bool, db: Path) -> None:
    """Submit the reports in a CSV or JSON file.

    The file needs id, employee, date and amount, and may have currency, category, receipt and description.
    It can be up to 2 MB. Submitting it again is safe. The exit code is 1 if any row was refused.
    """
    try:
        reports, problems = read_file(file, dates, encoding)
    except UnreadableFile as error:
        raise click.ClickException(plain(f"Nothing was submitted from {file}: {error}.")) from None
    if dry_run:
        for _, report in reports:
            say(f"{summary(report.as_text())}  {details(report.as_text())}")
    elif reports:
        with _desk(db, create=True) as desk:
            problems += _submit_all(desk, reports)
    for line, message in sorted(problems):
        say(f"{file}, line {line}: {message}.", err=True, fg="red")
    if problems:
        raise click.ClickException(f"Rows refused: {len(problems)}. Fix them and submit the file again.")


def _submit_all(desk: Desk, reports: list[tuple[int, Report]]) -> list[Problem]:
    say(f"Reviewing with {desk.reviewer.name}.", dim=True)
    problems = []
    for line, report in reports:
        filing = desk.submit(report)
        if filing is Filing.ID_TAKEN:
            problems.append(Problem(line, f"{report.id} is already filed with other content; use a new id"))
        else:
            repeat = "already filed: " if filing is Filing.REPEAT else ""
            show_case(desk.case(report.id), f"{report.id}  {report.money:>13}  {repeat}")
    return problems


@expenses.command()
@_database
def waiting(db: Path) -> None:
    """List the reports that wait for a person."""
    with _desk(db) as desk:
        pauses = desk.waiting()
        for pause in pauses:
            show_question(pause.value)
        if not pauses:
            say("Nothing waits for a person.")
        for report_id in desk.unfinished():
            show_case(desk.case(report_id), f"{report_id} ")


@expenses.command()
@_report_id
@click.argument("action", type=click.Choice(list(OUTCOMES)))
@click.option("--by", default="finance", show_default=True, help="Who decides.")
@click.option("--note", default="", help="The reason, for the employee.")
@_database
def decide(report_id: str, action: str, by: str, note: str, db: Path) -> None:
    """Approve a report, reject it, or return it for correction."""
    with _desk(db) as desk:
        desk.decide(report_id, action, by, note)
        show_case(desk.case(report_id), f"{report_id} ")


def _field_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name in reversed(CORRECTABLE):
        command = click.option(f"--{name}", help=f"The new {name}.")(command)
    return command


@expenses.command()
@_report_id
@_field_options
@_database
def correct(report_id: str, db: Path, **fields: str | None) -> None:
    """Correct a returned report, and have it reviewed again."""
    with _desk(db) as desk:
        desk.correct(report_id, {name: value for name, value in fields.items() if value is not None})
        show_case(desk.case(report_id), f"{report_id} ")


@expenses.command()
@_report_id
@_database
def trail(report_id: str, db: Path) -> None:
    """Show every step that a report has taken."""
    with _desk(db) as desk:
        case = desk.case(report_id)
        show_trail(desk.trail(report_id))
        show_case(case, f"{report_id} ")
        for notice in desk.ledger.notices(report_id):
            say(f"Notice: {notice}")
        if (usage := desk.usage(report_id)).calls:
            say(f"Model: {usage}")


@expenses.command()
@_database
def escalate(db: Path) -> None:
    """Hand over the reports that nobody decided on in 72 hours.

    Run it from a scheduler. However many run at once, a report is handed over once.
    """
    with _desk(db) as desk:
        overdue = desk.escalate()
        for report_id in overdue:
            show_case(desk.case(report_id), f"{report_id} ")
        if not overdue:
            say("No decision is overdue.")


@expenses.command()
@_report_id
@click.argument("limit", type=click.IntRange(min=1))
@_database
def allow(report_id: str, limit: int, db: Path) -> None:
    """Raise the budget that a report has spent."""
    with _desk(db) as desk:
        desk.allow(report_id, limit)
        show_case(desk.case(report_id), f"{report_id} ")


@expenses.command()
@_database
def recover(db: Path) -> None:
    """Continue the runs that a crash cut short."""
    with _desk(db) as desk:
        unfinished = desk.unfinished()
        for report_id in unfinished:
            show_case(desk.finish(report_id), f"{report_id} ")
        if not unfinished:
            say("No run was cut short.")


@expenses.command()
@click.argument("count", type=click.IntRange(1, 1_000_000), default=1000)
@_database
def fill(count: int, db: Path) -> None:
    """Fill a new database with made-up reports and decisions, to try `rotonda replay` on."""
    if db.exists():
        raise click.ClickException(plain(f"{db} exists. Made-up reports need a new --db of their own."))
    with _desk(db, create=True) as desk:
        say(f"Reviewing with {desk.reviewer.name}.", dim=True)
        with click.progressbar(made_up.fill(desk, count), count, file=sys.stderr) as bar:
            outcomes = Counter(bar)
    say(
        f"Filed {count:,} reports in {db}: {', '.join(f'{n:,} {outcome}' for outcome, n in outcomes.most_common())}."
    )


@contextmanager
def _desk(db: Path, *, create: bool = False) -> Iterator[Desk]:
    """Opens the database, and turns what a user can put right into a message."""
    try:
        if not create and not db.exists():
            raise Refused(f"There is no database at {db}. Submit a file first, or name one with --db.")
        reviewer = configured_reviewer()
        with SqliteSaver(str(db)) as saver:
            yield Desk(saver, db, reviewer)
    except BadValue as error:
        raise click.ClickException(plain(f"Nothing was changed: {error}.")) from None
    except (Refused, SetupError, StorageError, ThreadBusyError, sqlite3.Error) as error:
        raise click.ClickException(plain(" ".join(str(error).splitlines()))) from None
