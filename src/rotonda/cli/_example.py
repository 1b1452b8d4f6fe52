"""The commands of the expense-approval example.

A checkout has the example in `examples/`, and the wheel has it in `rotonda/_examples/`. Both import it as
`expense_approval`, because its classes are stored under that name, and so each can read the other's database.
"""

import sys
from importlib import import_module
from pathlib import Path

import click

_package = Path(__file__).resolve().parents[1]
_bundled = _package / "_examples"
sys.path.insert(0, str(_bundled if _bundled.is_dir() else _package.parents[1] / "examples"))

expenses: click.Group = import_module("expense_approval.commands").expenses
_tour = expenses.commands["demo"]


@click.command(help=_tour.help, params=[*_tour.params])
@click.option("--studio", is_flag=True, help="Explore it in the browser instead. Needs rotonda[server].")
@click.option("--port", type=click.IntRange(1, 65535), help="For --studio. By default 2024, or any free one.")
@click.pass_context
def demo(context: click.Context, studio: bool, port: int | None, script: bool) -> None:
    if port and not studio:
        raise click.UsageError("--port goes with --studio.")
    if not studio:
        context.invoke(_tour, script=script)
    elif script:
        raise click.UsageError("--script is for the tour in the terminal, so it does not go with --studio.")
    else:
        from rotonda.cli._studio import show_demo

        show_demo(port)
