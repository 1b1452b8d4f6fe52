"""A guided tour, which runs the other commands, each in a new process."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import click

from rotonda.checkpoint.sqlite import SqliteSaver

from .desk import Desk
from .display import say, show_question
from .questions import OUTCOMES
from .reviewers import RuleReviewer

HERE = Path(__file__).resolve().parent

# The answers when nobody is there to ask, and the suggestions when somebody is.
SCRIPT = {
    "R-102": [{"action": "approve", "note": "Agreed in the budget"}],
    "R-103": [
        {"action": "return", "note": "Please add the receipt"},
        {"receipt": "HTL-2291", "description": "Hotel, five nights and minibar"},
        {"action": "return", "note": "The minibar is not covered"},
        {"amount": "1.190,00", "description": "Hotel, five nights"},
        {"action": "approve", "note": "All in order now"},
    ],
    "R-104": [{"action": "reject", "note": "Not a business expense"}],
}


@click.command()
@click.option("--script", is_flag=True, help="Follow the script, even on a terminal.")
def demo(script: bool) -> None:
    """Walk through the expense-approval example.

    It needs no key and no network, and works in a temporary folder. On a terminal it asks you to decide.
    """
    asking = not script and sys.stdin.isatty() and sys.stdout.isatty()
    with tempfile.TemporaryDirectory(prefix="rotonda-demo-") as name:
        folder = Path(name)
        shutil.copy(HERE / "samples" / "reports.csv", folder)

        _heading("1. Five reports come in. Over 5000, any risk or a third round: a person must look.")
        _run(folder, "submit", "reports.csv")
        _heading("2. That process has ended. A new one finds the paused runs in SQLite.")
        _run(folder, "waiting")
        _heading("3. People answer. A returned report is corrected, and goes round again.")
        if asking:
            say("You are both finance and the employee. Enter takes the suggestion in brackets.")
        _answer_everything(folder, asking)
        _heading("4. The same file comes in again. Nothing is paid twice.")
        _run(folder, "submit", "reports.csv")
        _heading("5. The checkpoints tell each report's story.")
        _run(folder, "trail", "R-103")
    _heading("Now with your own file: rotonda expenses submit FILE")
    say(f"The graph is in {HERE / 'graph.py'}")


def _answer_everything(folder: Path, asking: bool) -> None:
    script = {report_id: deque(answers) for report_id, answers in SCRIPT.items()}
    while questions := _questions(folder):
        question = questions[0]
        report_id, deciding = question["report"]["id"], question["needs"] == "decision"
        answers = script.get(report_id, deque())
        answer = suggestion = answers.popleft() if answers else {}
        if asking:
            say()
            show_question(question)
            answer = (
                _ask_decision(suggestion) if deciding else _ask_correction(question["report"], suggestion)
            )
        if answer.get("action") != suggestion.get("action"):
            answers.clear()  # the story has left the script
        options = [f"--{name}={value}" for name, value in answer.items() if name != "action"]
        words = ["decide", report_id, answer["action"]] if deciding else ["correct", report_id]
        if not _run(folder, *words, *options, may_fail=asking):
            answers.appendleft(suggestion)


def _questions(folder: Path) -> list[dict[str, Any]]:
    database = folder / "expenses.db"
    with SqliteSaver(str(database)) as saver:
        pauses = Desk(saver, database, RuleReviewer()).waiting()
    return sorted((pause.value for pause in pauses), key=lambda question: question["report"]["id"])


def _ask_decision(suggestion: dict[str, str]) -> dict[str, str]:
    choices = click.Choice(list(OUTCOMES), case_sensitive=False)
    action = click.prompt("Your decision", type=choices, default=suggestion.get("action", "approve"))
    note = suggestion["note"] if action == suggestion.get("action") else ""
    note = click.prompt("Note", default=note, show_default=bool(note))
    return {"action": action, "note": note} if note else {"action": action}


def _ask_correction(report: dict[str, str], suggestion: dict[str, str]) -> dict[str, str]:
    answers = {}
    for name in ("amount", "receipt", "description"):
        default = suggestion.get(name, report[name])
        answers[name] = click.prompt(name.capitalize(), default=default, show_default=bool(default))
    return {name: value for name, value in answers.items() if value != report[name]} or answers


def _run(folder: Path, *words: str, may_fail: bool = False) -> bool:
    say("$ rotonda expenses " + " ".join(map(_quoted, words)), fg="cyan")
    # The user's own database and model stay out of the tour.
    env = {name: value for name, value in os.environ.items() if not name.startswith("EXPENSE_")}
    env["PYTHONPATH"] = os.pathsep.join([str(HERE.parent), *map(os.path.abspath, sys.path)])
    command = [sys.executable, "-m", HERE.name, *words]
    # In a session of its own, so that Ctrl-C reaches only the demo, which then ends the command.
    code = subprocess.call(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, start_new_session=True)
    if code and not may_fail:
        raise click.ClickException(f"The demo stops here, because that command ended with code {code}.")
    return code == 0


def _quoted(word: str) -> str:
    option, equals, value = word.partition("=")
    return f"{option} {shlex.quote(value)}" if equals else word


def _heading(text: str) -> None:
    say()
    say(text, bold=True)
