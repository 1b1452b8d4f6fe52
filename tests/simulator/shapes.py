"""Graphs of any shape under the eager schedule: whatever the timing, pauses and crashes, one result.

    PYTHONPATH=tests python -m simulator.shapes 10000

Their nodes log all that they saw, and their routers decide by it, so any difference in a view shows.
"""

import asyncio
import operator
import sys
import zlib
from collections import Counter
from random import Random
from typing import Annotated, TypedDict

from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.graph import END, START, StateGraph
from rotonda.runtime import get_runtime
from rotonda.types import Command, Send, interrupt
from simulator.histories import Fault
from simulator.world import Death, Process, World, open_backend

CONFIG = {"configurable": {"thread_id": "shape"}}
LONGEST = 7  # a router that has seen so many entries goes back no more


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    item: str


def luck(*parts):
    return zlib.crc32(repr(parts).encode())


class Shape:
    """If it is `blind`, its nodes read nothing, and it has no loop."""

    def __init__(self, seed):
        self.seed, random = seed, Random(f"shape {seed}")
        self.blind = random.random() < 0.3
        self.timing, self.asks, self.fails, self.runs = 0, False, set(), []
        names = [f"n{number}" for number in range(random.randint(3, 8))]
        self.builder = builder = StateGraph(State)
        entered = {names[0]}

        def some(targets, most):
            """A blind graph seldom has two ways into a node, so that steps too run most of them once."""
            free = [to for to in targets if not self.blind or to not in entered or random.random() < 0.1]
            entered.update(chosen := random.sample(free, min(len(free), most)))
            return chosen

        for name in names:
            later, options = names[names.index(name) + 1 :], {"defer": random.random() < 0.08}
            if not self.blind and random.random() < 0.1:
                options |= {"max_visits": 2, "on_max_visits": random.choice([*later, END])}
            builder.add_node(name, self.node(name), **options)
        for place, name in enumerate(names):
            later, earlier = names[place + 1 :], names[: place + 1]
            if place > 1 and random.random() < (0.7 if self.blind else 0.25) and some([name], 1):
                builder.add_edge(random.sample(names[:place], 2), name)
            if name == names[0] or name not in entered or (random.random() < 0.15 and some([name], 1)):
                builder.add_edge(START, name)
            for target in some(later, random.choice([0, 1, 1, 1, 2])):
                builder.add_edge(name, target)
            if random.random() < 0.45:
                back = [random.choice(earlier)] if not self.blind and random.random() < 0.6 else []
                on = some(later, 2)
                builder.add_conditional_edges(name, self.router(name, on, back), [*on, *back, END])

    def node(self, name):
        async def run(state):
            entry = name + state.get("item", "") + ("" if self.blind else f"/{luck(state['log']) % 9973}")
            key = get_runtime().execution_info.idempotency_key
            for _ in range((0, 0, 1, 2, 5, 11, 23)[luck(self.timing, entry) % 7] if self.timing else 0):
                await asyncio.sleep(0)
            if self.asks and luck(self.timing, entry, "ask") % 4 == 0:
                interrupt(entry)
            if self.asks and luck(self.timing, entry, "fail") % 9 == 0 and key not in self.fails:
                self.fails.add(key)
                raise ConnectionError
            self.runs.append((key, entry))
            return {"log": [entry]}

        return run

    def router(self, name, on, back):
        async def route(state):
            seen = [] if self.blind else state["log"]
            random = Random(luck(self.seed, name, seen))
            chosen = [to for to in [*on, *(back if len(seen) < LONGEST else ())] if random.random() < 0.6]
            sent = [to for to in chosen if random.random() < 0.3]
            sends = [
                Send(to, {"log": seen, "item": f"[{n}]"}) for to in sent for n in range(random.randint(1, 2))
            ]
            return [*sends, *(to for to in chosen if to not in sent)]

        return route

    async def play(self, timing, schedule="eager", disturbed=False):
        """The final log, and the history's. Raises if finished work ran twice with no crash to excuse it."""
        self.timing, self.asks, self.fails, self.runs = timing, disturbed, set(), []
        random, backend = Random(timing), open_backend(False)
        graph, input, crashes = self.builder.compile(schedule=schedule), {"log": []}, 0
        config = {**CONFIG, "max_concurrency": random.choice([None, None, 1, 2])}
        while True:
            process = Process(backend)
            kind = random.choice(["crash_before", "crash_after"])
            fault = (
                Fault(kind, random.randint(2, 8))
                if disturbed and crashes < 3 and random.random() < 0.5
                else None
            )
            process.world, graph.checkpointer = World([], fault), BaseCheckpointSaver(backend=process)
            try:
                await graph.ainvoke(input, config)
            except Death:
                crashes += 1
            except ConnectionError:
                pass
            process.world = None
            state = graph.get_state(CONFIG)
            if not state.next:
                break
            chosen = random.sample(state.interrupts, min(len(state.interrupts), random.randint(1, 2)))
            input = Command(resume={pause.id: True for pause in chosen}) if chosen else None
        entries = dict(self.runs)
        assert len({*self.runs}) == len(entries), "a task ran again on another state"
        assert sorted(entries.values()) == sorted(state.values["log"]), "a task changed its key"
        assert crashes or len(self.runs) == len(entries), "finished work ran again"
        history = () if disturbed else graph.get_state_history(CONFIG)
        return state.values["log"], [(each.values["log"], each.next) for each in history]


async def check(seed):
    """Returns whether the design has this graph give the result of steps."""
    shape = Shape(seed)
    log, history = await shape.play(0)
    for timing in (1, 2):
        assert await shape.play(seed * 10 + timing) == (log, history), "timing matters"
        assert (await shape.play(seed * 10 + timing, disturbed=True))[0] == log, "stops matter"
    if not shape.blind:
        return False
    in_steps, history = await shape.play(0, "steps")
    if max(Counter(node for _, step in history for node in {*step}).values()) > 1:  # it has two ways in
        return False
    assert log == in_steps, f"steps give {in_steps}, and not {log}"
    return True


async def check_all(seeds):
    """How many were also compared with steps, and what went wrong."""
    alike, failures = 0, []
    for seed in seeds:
        try:
            alike += await check(seed)
        except Exception as error:
            failures.append(f"seed {seed}: {error!r:.300}")
            print(failures[-1], flush=True)
    return alike, failures


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    alike, failures = asyncio.run(check_all(range(first, first + count)))
    print(
        f"{len(failures)} of {count} graphs failed in five runs each; {alike} were also compared with steps"
    )
    sys.exit(bool(failures))
