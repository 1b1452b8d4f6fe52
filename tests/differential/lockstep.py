"""Runs a generated script on both libraries, and compares all that a caller can see after each call."""

import asyncio
from collections import Counter

from differential import rules
from differential.libraries import LANGGRAPH, ROTONDA
from differential.plain import plain, plain_events, plain_history
from differential.programs import Program
from differential.turns import Turn

THREAD = {"configurable": {"thread_id": "t"}}
MODES = {
    "everything": ["values", "updates", "tasks", "checkpoints", "custom"],
    "root": ["values", "updates", "tasks", "checkpoints"],
    "debug": ["debug", "updates"],
}


class Mismatch(AssertionError):
    def __init__(self, message, may_be_a_race):
        super().__init__(message)
        self.may_be_a_race = may_be_a_race


class Side:
    """One library's thread."""

    def __init__(self, library, case, loop, linger):
        self.lib, self.loop = library, loop
        self.program = Program(library, case, loop is not None, linger)
        self.durability = {"durability": _durability(case)}
        self.answered, self.answered_at = set(), []  # the ids of pauses, and the configs of checkpoints
        self.state, self.history, self.calls = None, [], []

    def observe(self, call, tag):
        self.program.turn = len(self.calls)
        self.calls.append(call)
        self.program.ran.clear()
        self.program.stoppers.clear()
        self.events = []
        try:
            self.result = self._make(call, tag, self.events)
        except Exception as error:
            self.result = error
        seen = {
            "result": plain(self.result),
            "ran": sorted(self.program.ran),
            "events": plain_events(self.events),
        }
        if self.program.saver:
            try:
                self.state = self.program.graph.get_state(THREAD, subgraphs=True)
                self.history = list(self.program.graph.get_state_history(THREAD))
                seen |= {"state": plain(self.state), "history": plain_history(self.history)}
            except Exception as error:
                seen["state"] = plain(error)
        return seen

    def start_of(self, call):
        return self.history[call["back"] % len(self.history)] if "back" in call else self.state

    def config(self, call):
        return self.start_of(call).config if "back" in call else THREAD

    def _make(self, call, tag, events):
        values = None if call.get("empty") else {"log": [tag]}
        if call["do"] in ("update", "fork"):
            return self._call("update_state", self.config(call), values, call.get("as_node"))
        if call["do"] == "bulk":
            steps = [
                [self.lib.StateUpdate({"log": [tag + name]}, name) for name in step] for step in call["steps"]
            ]
            return self._call("bulk_update_state", THREAD, steps)
        arguments = self._input(call, tag), {**self.config(call), "recursion_limit": call.get("limit", 8)}
        if "via" not in call:
            return self._call("invoke", *arguments, **self.durability)
        options = {"stream_mode": MODES[call["via"]], "subgraphs": call["via"] != "root", **self.durability}
        keep = events.append if options["subgraphs"] else lambda event: events.append(((), *event))

        async def read():
            async for event in self.program.graph.astream(*arguments, **options):
                keep(event)

        if self.loop:
            return self.loop.run_until_complete(read())
        for event in self.program.graph.stream(*arguments, **options):
            keep(event)
        return None

    def _input(self, call, tag):
        command = self.lib.Command
        if call["do"] == "input" or call.get("new_input"):
            return {"log": [tag]}
        waiting = (
            [pause for pause in self.state.interrupts if pause.id not in self.answered] if self.state else []
        )
        if (call["do"] == "answer" or call.get("resume")) and len(waiting) == 1:
            self.answered.add(waiting[0].id)
        if call["do"] in ("answer", "by_id", "all_by_id") or call.get("resume"):
            self.answered_at.append(self.state.config)
        if call["do"] == "answer":
            return command(resume=tag)
        if call["do"] in ("by_id", "all_by_id"):
            questions = sorted({pause.value for pause in waiting})[-1 if call["do"] == "by_id" else 0 :]
            answers = {p.id: f"{tag}.{questions.index(p.value)}" for p in waiting if p.value in questions}
            self.answered.update(answers)
            return command(resume=answers)
        if call["do"] == "command":
            return command(
                update={"log": [tag]} if call.get("update") else None,
                goto=self.program.targets(call.get("goto", ())),
                resume=tag if call.get("resume") else None,
            )
        return None

    def _call(self, method, *arguments, **options):
        if self.loop:
            return self.loop.run_until_complete(
                getattr(self.program.graph, f"a{method}")(*arguments, **options)
            )
        return getattr(self.program.graph, method)(*arguments, **options)


def _durability(case):
    """LangGraph fails under "sync" if a graph has no checkpointer, so those get each library's default."""
    if "unsaved" in case:
        return None
    return "exit" if "on_exit" in case else None if rules.KEEPS_NOTHING in repr(case) else "sync"


def compare(case, is_async):
    """Raises `Mismatch`. Returns how many calls were compared, and how often each rule applied."""
    loop = asyncio.new_event_loop() if is_async else None
    try:
        try:
            return _compare(case, loop, linger=0.004)
        except Mismatch as mismatch:
            if not mismatch.may_be_a_race:
                raise
        # A failure overtook a sibling, perhaps: which of them had finished is then arbitrary.
        return _compare(case, loop, linger=0.25)
    finally:
        if loop:
            loop.close()


def _compare(case, loop, linger):
    theirs, ours = (Side(library, case, loop, linger) for library in (LANGGRAPH, ROTONDA))
    tally, lingered = Counter(), False
    for number, call in enumerate(case["script"]):
        call = _fitted(call, ours.state)
        if rules.answers_nothing(call, ours):
            tally["answers_nothing"] += 1
            continue
        turn = Turn(case, call, theirs, ours, f"#{number}")
        lingered |= bool(theirs.program.stoppers or ours.program.stoppers)
        tally.update(["calls", *rules.explain(turn)])
        if turn.expected != turn.actual:
            raise Mismatch(
                f"call {number}, {call}: {_first_difference(turn.expected, turn.actual)}", lingered
            )
        if turn.parted:
            break
    return tally


def _fitted(call, state):
    """`onward` does what a caller would do next."""
    if call["do"] == "by_id" and not state.interrupts:
        call = call | {"do": "onward"}
    if call["do"] != "onward":
        return call
    return call | {
        "do": ["none" if state.next else "input", "answer", "all_by_id"][min(len(state.interrupts), 2)]
    }


def _first_difference(expected, actual, path=""):
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected:
            if key in actual and expected[key] != actual[key]:
                return _first_difference(expected[key], actual[key], f"{path}.{key}")
    if isinstance(expected, (list, tuple)) and type(expected) is type(actual):
        for at, (left, right) in enumerate(zip(expected, actual, strict=False)):
            if left != right:
                return _first_difference(left, right, f"{path}[{at}]")
    return f"{path}\n  LangGraph: {expected}\n  Rotonda:   {actual}"
