"""Plays a history on a program, as a client would, and keeps its ledger."""

import asyncio
import contextvars
import re
from contextlib import closing
from functools import cache, partial
from typing import NamedTuple

from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.errors import GraphDrained
from rotonda.runtime import RunControl
from rotonda.types import Command
from simulator.building import EDITED, build
from simulator.histories import Deploy, Edit, History, Run
from simulator.ledger import Ledger, Violation, check, is_within, unit_of
from simulator.programs import Graph, parts_of
from simulator.world import WORLD, Death, Failure, Process, World, open_backend

RAISED = "an error that no fault explains"
STUCK = "the thread never ends"

CONFIG = {"configurable": {"thread_id": "simulated"}}
MOST_CALLS = 60


class Size(NamedTuple):
    calls: int
    commits: int  # the most in one call
    moments: int  # likewise


class Verdict(NamedTuple):
    violations: list
    story: list  # what each move came to
    events: list  # the kinds of the edits, deploys and faults that took place


class Subject:
    """A program that is ready for histories. It has run once undisturbed, and `verdict` is that run's."""

    def __init__(self, program, loop):
        self.program, self.loop, self.graph = program, loop, build(program)
        self.deployed = cache(partial(build, program))  # by what the deploy changed
        in_steps = None
        if any(isinstance(part, Graph) and part.eager for part in parts_of(program)):
            (client := _Client(self, History(), build(program, in_steps=True))).play(None)
            in_steps = client.outcome()
        client = _Client(self, History())
        self.verdict = client.play(in_steps)
        self.outcome, self.size = client.outcome(), client.size

    def play(self, history):
        return _Client(self, history).play(self.outcome)


class _Client:
    def __init__(self, subject, history, graph=None):
        self.subject, self.history, self.graph = subject, history, graph or subject.graph
        self.entries, self.story, self.events = [], [], []
        self.ledger = Ledger(self.entries.append)
        self.backend = open_backend(history.sqlite)
        self.size = Size(0, 1, 1)
        self.state = None
        self.edits = {}
        self.change = None
        self.last = None  # how the last call ended, if nothing has happened since
        self.restart()

    def restart(self):
        self.process = Process(self.backend)
        self.graph.checkpointer = BaseCheckpointSaver(backend=self.process, lease_wait=2)

    def play(self, undisturbed):
        trouble = []
        try:
            for move in self.history.moves:
                self.make(move)
            while self.last != "done" and self.size.calls < MOST_CALLS:
                self.make(Run())
            if self.last != "done":
                trouble.append(Violation(STUCK, f"after {MOST_CALLS} calls it stands at {self.state.next}"))
            elif undisturbed is not None:
                self.ledger.ended(self.outcome(), undisturbed)
        except Exception as error:
            trouble.append(Violation(RAISED, f"{type(error).__name__}: {error}"))
        finally:
            self.backend.close()
        return Verdict(check(self.entries) + trouble, self.story, self.events)

    def outcome(self):
        """The units in the final state, without what differs by right: serial numbers and edited amounts."""
        log = self.state.values.get("log", ()) if self.state else ()
        return [re.sub(r"\$\w+", "", unit_of(result)) for result in log]

    def make(self, move):
        match move:
            case Run() if self.last != "done":
                self.run(move)
            case Edit(key) if self.is_started():
                self.edit(key, len(self.story) if key == "amount" else f"remark {len(self.story)}")
            case Deploy(change):
                self.story.append(str(move))
                self.events.append("deploy")
                self.change = change or self.change
                self.graph, self.last = self.subject.deployed(self.change), None
                self.restart()
            case _:
                return
        self.look()

    def edit(self, key, value):
        self.story.append(f"edit: {key} = {value!r}")
        if self.subject.program.is_async:
            self.subject.loop.run_until_complete(self.graph.aupdate_state(CONFIG, {key: value}))
        else:
            self.graph.update_state(CONFIG, {key: value})
        self.edits[key], self.last = value, None
        self.ledger.edited({key: value}, changes_questions=key == "amount")
        self.events.append("edit")

    def is_started(self):
        return bool(self.state and self.state.metadata)

    def look(self):
        state = self.state = self.graph.get_state(CONFIG, subgraphs=True)
        questions = {pause.id: pause.value for pause in state.interrupts}
        self.ledger.shown(
            state.values.get("log", ()), {key: state.values.get(key) for key in EDITED}, questions
        )
        self.ledger.saw(_inner_results(state))

    def run(self, move):
        input, what = self.input_for(move)
        self.story.append(what + (f"; {move.fault}" if move.fault else ""))
        timing = self.history.timing and f"{self.history.timing} {self.size.calls}"
        world = self.process.world = World(self.entries, move.fault, timing)
        context = contextvars.copy_context()
        context.run(WORLD.set, world)
        try:
            self.last = context.run(self.call, input, world)
        except Death:
            self.last = "died"
        except Failure:
            self.last = "failed"
        except (GraphDrained, asyncio.CancelledError):
            if not world.struck:
                raise RuntimeError("The run was stopped, and nobody had asked for that.") from None
            self.last = "stopped"
        finally:
            died = world.dead
            world.end()
            self.size = Size(self.size.calls + 1, *map(max, self.size[1:], (world.commits, world.moments)))
        self.events += [move.fault.kind] if world.struck else []
        for unit in world.failed:
            self.ledger.failed("/".join(unit.split("/")[:2]))  # the root graph's task that it failed
        if died:
            self.last = "died"
            self.ledger.cut()
            self.restart()
        else:
            self.process.world = None
            self.ledger.returned(stopped=bool(world.failed) or self.last == "stopped")
        self.story[-1] += f" -> {self.last}" + (f" (a failure in {world.failed[0]})" if world.failed else "")

    def input_for(self, move):
        if not self.is_started():
            return {"at": ""}, "start"
        pending = sorted(self.state.interrupts, key=lambda pause: pause.value["unit"])
        if not pending or move.answers == "none":
            return None, "continue"
        if move.answers == "bare" and len(pending) == 1:
            covers = {"amount": self.edits["amount"]} if "amount" in self.edits else None
            return Command(
                resume=self.ledger.answered(pending[0].value, covers)
            ), f"answer {pending[0].value}, bare"
        chosen = pending
        if move.answers == "some":
            chosen = [
                pause for place, pause in enumerate(pending) if (move.pick + place) % 3 == 0
            ] or pending[-1:]
        if self.last == "paused":
            askers = {_node_above(pause.value["unit"]) for pause in pending}
            self.ledger.left_waiting(
                node for node in askers if not any(is_within(pause.value["unit"], node) for pause in chosen)
            )
        answers = {pause.id: self.ledger.answered(pause.value) for pause in chosen}
        return Command(resume=answers), f"answer {[pause.value for pause in chosen]} of {len(pending)}, by id"

    def call(self, input, world):
        """Returns how it ended."""
        kind, options = world.fault and world.fault.kind, {}
        if kind == "drain":
            options["control"] = RunControl()
            world.stop = options["control"].request_drain
        if self.subject.program.is_async:
            result = self.call_on_loop(self.graph.ainvoke(input, CONFIG, **options), world)
        elif kind == "cancel":
            return self.close_early(input, world)
        else:
            result = self.graph.invoke(input, CONFIG, **options)
        return "paused" if "__interrupt__" in result else "done"

    def call_on_loop(self, call, world):
        loop = self.subject.loop
        running = loop.create_task(call)
        world.stop = world.stop or (lambda: loop.call_soon_threadsafe(running.cancel))
        try:
            return loop.run_until_complete(running)
        finally:
            if strays := asyncio.all_tasks(loop):
                loop.run_until_complete(asyncio.wait(strays, timeout=1))

    def close_early(self, input, world):
        """A sync caller cancels by closing its stream."""
        world.stop, ending = lambda: None, "done"
        with closing(self.graph.stream(input, CONFIG, stream_mode="updates", subgraphs=True)) as events:
            for _, update in events:
                if world.struck:
                    return "stopped"
                if "__interrupt__" in update:
                    ending = "paused"
        return ending


def _node_above(unit):
    """The nearest node that a question is asked in."""
    return re.match(r".*/(node|tools)\d+@\d*", unit)[0]


def _inner_results(state):
    for task in state.tasks:
        if hasattr(task.state, "tasks"):
            yield from task.state.values.get("log", ())
            yield from _inner_results(task.state)
