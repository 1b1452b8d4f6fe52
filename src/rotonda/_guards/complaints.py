"""How a mistake is reported at run time: a warning once per place, or an error if the graph is strict."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rotonda._base.places import Place, file_and_line, is_ours, warn_at
from rotonda._guards.bytecode import place_in
from rotonda._guards.learnt import learnt
from rotonda.constants import ROOT
from rotonda.errors import RotondaWarning, StrictError

if TYPE_CHECKING:
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

_MOST_PLACES = 1000  # a node may make its keys up from data


def complain(
    run: Run, once: tuple[str, str, str], message: str, place: Place | None, is_certain: bool = True
) -> None:
    """What only a reading of the code suggests is not certain, and fails nothing."""
    if is_certain and _is_strict(run):
        file, line = file_and_line(place)
        raise StrictError(f"{file}:{line}: {message}" if file else message)
    warned = learnt(run.plan).warned
    if once not in warned and len(warned) < _MOST_PLACES:
        warned.add(once)
        try:
            file, line = file_and_line(place)
            warn_at(file, line, message)
        except RotondaWarning:  # a filter makes it an error, and so it must be the next time too
            warned.discard(once)
            raise


def complain_of_task(
    task: Task, kind: str, key: str, message: str, place: Place | None = None, is_certain: bool = True
) -> None:
    """Also note it on the task, for the thread's history."""
    node = task.node
    place = place or place_in(node.function, key)
    place = place if place and not is_ours(place[0]) else node.place
    complain(task.run, (kind, node.name, key), message, place, is_certain)
    notes = task.notes or {}
    if message not in notes.get("warnings", ()):
        task.note({"warnings": [*notes.get("warnings", ()), message]})


def subject(key: str) -> str:
    return "the state" if key == ROOT else repr(key)


def _is_strict(run: Run) -> bool:
    return run.plan.strict or bool(run.parent and _is_strict(run.parent.run))
