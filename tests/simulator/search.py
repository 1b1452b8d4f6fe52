"""Plays the histories of a range of seeds, and explains those that fail."""

import asyncio
import signal
from contextlib import closing, contextmanager
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from simulator import histories, programs
from simulator.client import Subject, Verdict
from simulator.histories import History, draw_history
from simulator.ledger import Violation
from simulator.programs import Program, draw_program, outline
from simulator.shrinking import shrink

HUNG = "a call never returned"
FEATURES = programs.FEATURES.keys() | histories.FEATURES.keys()
HISTORIES_PER_PROGRAM = 20
PATIENCE = 20  # seconds


@dataclass(frozen=True)
class Case:
    program: Program
    history: History


class Trial(NamedTuple):
    seed: int
    case: Case
    verdict: Verdict


def search(seeds, without=frozenset(), always=frozenset()):
    """A seed and `without` settle the program and the history. Only the turns that threads take are left open."""
    number = subject = None
    with _event_loop() as loop:
        for seed in seeds:
            if number != seed // HISTORIES_PER_PROGRAM:
                number = seed // HISTORIES_PER_PROGRAM
                program, subject = draw_program(Random(f"program {number}"), without, always), None
            history = History()
            try:
                with _deadline():
                    subject = subject or Subject(program, loop)
                    history = draw_history(Random(seed), subject.size, without)
                    verdict = _judge(subject, history)
            except _Hang:
                verdict = Verdict([Violation(HUNG, f"for {PATIENCE} s")], [], [])
            yield Trial(seed, Case(program, history), verdict)


def _judge(subject, history):
    """A fault of the undisturbed run counts for each history that is measured against it."""
    verdict = subject.play(history)
    return subject.verdict if subject.verdict.violations and not verdict.violations else verdict


def explain(trial, kind):
    """The trial, shrunk while it has a violation of this kind, as text."""
    verdicts = {trial.case: trial.verdict}

    def fails(case):
        if not programs.is_sound(case.program):
            return False
        try:
            with _deadline():
                verdicts[case] = _judge(Subject(case.program, loop), case.history)
        except _Hang:
            return False
        return any(violation.kind == kind for violation in verdicts[case].violations)

    with _event_loop() as loop:
        case = trial.case if kind == HUNG else shrink(trial.case, fails)
    verdict = trial.verdict if case == trial.case else verdicts[case]
    return "\n".join(
        [
            f"seed {trial.seed}: {kind}",
            *outline(case.program),
            f"history, {'on SQLite' if case.history.sqlite else 'in memory'}, with timing {case.history.timing}",
            *(f"    {line}" for line in verdict.story or case.history.moves),
            "violations",
            *(f"    {kind}: {detail}" for kind, detail in verdict.violations[:5]),
        ]
    )


def _event_loop():
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda loop, context: None)  # tasks that a failed `gather` left behind
    return closing(loop)


class _Hang(KeyboardInterrupt):
    """An event loop lets this kind through."""


@contextmanager
def _deadline():
    def expire(*_):
        raise _Hang

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, PATIENCE, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
