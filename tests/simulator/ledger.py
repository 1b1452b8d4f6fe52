"""What happened on a thread, as its workers and its client saw it, and whether that keeps the promise.

It knows no engine. Entries are plain JSON, so any number of processes can write to one file:

    ledger = Ledger.in_file(path, thread_id)       # in each worker, and in the client
    ledger.began("/pay", key)
    return {"log": [ledger.finished("/pay")]}
    ...
    ledger.cut()                                   # the client, after a kill and before the thread goes on
    assert not check(read(path)[thread_id])

A *unit* is a path that names one piece of work in the program's own terms, such as `/review@2/pay`. A *result* is
`unit#serial`, and no two runs give the same. A *question* is a dict with at least the key `unit`.
"""

import itertools
import json
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

RAN_AGAIN = "finished work ran again"
WOKEN = "a task ran for another's answer"
KEY_CHANGED = "a unit's key changed"
KEY_SHARED = "two units shared a key"
MISDELIVERED = "a result or answer reached another caller"
UNAPPROVED = "done without its approval"
ASKED_AGAIN = "an answered question came back"
LOST = "something shown was lost"
DOUBLED = "a write counted twice"
OTHER_END = "the end differs from an undisturbed run's"

_serials = itertools.count(1)


class Violation(NamedTuple):
    kind: str
    detail: str


def unit_of(result):
    return result.partition("#")[0]


def is_within(unit, outer):
    return f"{unit}/".startswith(f"{outer}/")


class Ledger:
    """Hands each entry, a list of its kind and its fields, to `write`."""

    def __init__(self, write):
        self._write = write

    @classmethod
    def in_file(cls, path, thread):
        def append(entry):
            with open(path, "ab", buffering=0) as file:  # one write, which no other process can split
                file.write(json.dumps([thread, entry]).encode() + b"\n")

        return cls(append)

    # What the work writes.

    def began(self, unit, key=None):
        self._write(["began", unit, key])

    def finished(self, unit, *, fragile=False, reply=False):
        """Returns the result, for the unit to hand back.

        Args:
            fragile: a cancel or a sibling's failure can come between this and the engine's getting the result.
            reply: it is a model's.
        """
        result = _mint(unit)
        self._write(["finished", result, fragile, reply])
        return result

    def gave_up(self, unit):
        """The unit caught a pause. Returns a result that nobody may ever see."""
        result = _mint(unit)
        self._write(["gave_up", result])
        return result

    def received(self, unit, results):
        """The caller of `unit` got these."""
        self._write(["received", unit, [*results]])

    def saw(self, results, values=None):
        """Later work or the client saw these results, so they are stored; and these values of edited keys."""
        self._write(["saw", [*results], values or {}])

    def acted(self, question, answer, replies=()):
        """`interrupt(question)` returned `answer`, after the unit had got these replies from models."""
        self._write(["acted", question, answer, [*replies]])

    def retried(self, unit):
        """A subgraph starts again from its top, so all that is within it may run again."""
        self._write(["retried", unit])

    def failed(self, unit):
        """An attempt has ended in a failure, so its models may be asked afresh, and its fragile work is cut off."""
        self._write(["failed", unit])

    # What the client writes.

    def answered(self, question, covers=None):
        """Returns the answer to send. `covers` has the edited parts of questions that a bare answer approves."""
        answer = _mint(question["unit"])
        self._write(["answered", question, answer, covers])
        return answer

    def left_waiting(self, units):
        """The coming call answers no question of these units."""
        self._write(["left_waiting", [*units]])

    def edited(self, values, *, changes_questions=False):
        self._write(["edited", values, changes_questions])

    def shown(self, results, values=None, questions=None):
        """What `get_state` showed: the accumulated results, the keys that get edited, and questions by id."""
        self._write(["shown", [*results], values or {}, questions or {}])

    def returned(self, *, stopped=False):
        """A call has ended and stored what it did. `stopped` is for a cancel or a failure."""
        self._write(["returned", stopped])

    def cut(self):
        """A process died. What had finished there, and nobody has seen, may run again."""
        self._write(["cut"])

    def ended(self, outcome, undisturbed):
        self._write(["ended", outcome, undisturbed])


def _mint(unit):
    return f"{unit}#{next(_serials)}p{os.getpid()}"


def read(path):
    """The entries of a file, by thread."""
    threads = defaultdict(list)
    with open(path, "rb") as file:
        for thread, entry in map(json.loads, file):
            threads[thread].append(entry)
    return threads


def check(entries):
    """The violations in one thread's entries, in order."""
    audit = _Audit()
    for kind, *fields in entries:
        getattr(audit, kind)(*fields)
    return audit.violations


@dataclass
class _Done:
    result: str
    fragile: bool
    reply: bool
    stored: bool = False
    approved: bool = False


class _Audit:
    """Has a method for each kind of entry."""

    def __init__(self):
        self.violations = []
        self.done = {}  # by unit: the work that must not run again
        self.keys = {}
        self.owners = {}
        self.void = set()
        self.answers = {}  # by answer: the forms of its question that it approves
        self.settled = {}  # by unit: the question whose answer was acted on
        self.waiting = set()
        self.edits = {}
        self.results = []  # as last shown
        self.questions = {}  # likewise
        self.must_stay = {}

    def report(self, kind, detail):
        self.violations.append(Violation(kind, detail))

    def began(self, unit, key):
        if done := self.done.pop(unit, None):
            self.report(RAN_AGAIN, f"{unit}, which had given {done.result}")
        if unit in self.waiting:
            self.report(WOKEN, unit)
        if key is None:
            return
        if self.keys.setdefault(unit, key) != key:
            self.report(KEY_CHANGED, f"{unit} had {self.keys[unit]}, and now has {key}")
        if self.owners.setdefault(key, unit) != unit:
            self.report(KEY_SHARED, f"{self.owners[key]} and {unit} have {key}")

    def finished(self, result, fragile, reply):
        unit = unit_of(result)
        if unit in self.done:
            self.report(RAN_AGAIN, f"{unit}, beside itself")
        self.done[unit] = _Done(result, fragile, reply)

    def gave_up(self, result):
        self.void.add(result)

    def received(self, unit, results):
        if not results or not all(is_within(unit_of(result), unit) for result in results):
            self.report(MISDELIVERED, f"the caller of {unit} got {results}")
        self.saw(results, {})

    def saw(self, results, values):
        for result in results:
            if result in self.void:
                self.report(UNAPPROVED, f"the run went on with {result}, from a unit that caught its pause")
            elif done := self._done_with(result):
                done.stored = True
        for key, value in values.items():
            if key in self.edits and value != self.edits[key]:
                self.report(LOST, f"{key} was edited to {self.edits[key]!r}, and is {value!r}")

    def acted(self, question, answer, replies):
        approved = self.answers.get(answer) if isinstance(answer, str) else None
        if not approved or approved[0]["unit"] != question["unit"]:
            self.report(MISDELIVERED, f"{question} got the answer {answer!r}")
        elif question not in approved:
            self.report(UNAPPROVED, f"{question} was acted on, and {approved[0]} was approved")
        else:
            self.settled[question["unit"]] = question
            for done in filter(None, map(self._done_with, replies)):
                done.approved = True

    def retried(self, outer):
        self._excuse(lambda unit, done: is_within(unit, outer))
        self.settled = {unit: asked for unit, asked in self.settled.items() if not is_within(unit, outer)}
        self.waiting = {unit for unit in self.waiting if not is_within(unit, outer)}

    def failed(self, outer):
        self._excuse(lambda unit, done: is_within(unit, outer) and done.reply and not done.approved)
        self._excuse(lambda unit, done: is_within(unit, outer) and done.fragile and not done.stored)

    def answered(self, question, answer, covers):
        self.answers[answer] = [question]
        for forms in self.answers.values() if covers else ():
            forms.append({part: covers.get(part, value) for part, value in forms[0].items()})

    def left_waiting(self, units):
        self.waiting = {*units}

    def edited(self, values, changes_questions):
        self.edits.update(values)
        if changes_questions:  # a changed question may take those after it along
            self.settled.clear()
            for done in self.done.values():
                done.approved = False
        else:
            self.must_stay = self.questions

    def shown(self, results, values, questions):
        self.saw(results, values)
        if missing := [result for result in self.results if result not in results]:
            self.report(LOST, f"the state had {missing}")
        if gone := [asked for id, asked in self.must_stay.items() if questions.get(id) != asked]:
            self.report(LOST, f"an edit took away {gone}, or their ids")
        if twice := [unit for unit, count in Counter(map(unit_of, results)).items() if count > 1]:
            self.report(DOUBLED, f"the state has {twice} more than once")
        for question in questions.values():
            if self.settled.get(question["unit"]) == question:
                self.report(ASKED_AGAIN, str(question))
        self.results, self.questions, self.must_stay = results, questions, {}

    def returned(self, stopped):
        if stopped:
            self._excuse(lambda unit, done: done.fragile and not done.stored)
        for done in self.done.values():
            done.stored = True
        self.waiting = set()

    def cut(self):
        self._excuse(lambda unit, done: not done.stored)
        self.waiting = set()

    def ended(self, outcome, undisturbed):
        if outcome != undisturbed:
            self.report(OTHER_END, f"{outcome}, and not {undisturbed}")

    def _done_with(self, result):
        done = self.done.get(unit_of(result))
        return done if done and done.result == result else None

    def _excuse(self, may_run_again):
        self.done = {unit: done for unit, done in self.done.items() if not may_run_again(unit, done)}
