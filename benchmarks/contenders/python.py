"""The floor of the engine: the same nodes, called by a hand-written loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from harness import Library, Setup, expect
from workloads.branches import Waits, waits
from workloads.engine import awaiting, prints_cba, step


def start_up(lib: Library) -> Setup:
    yield prints_cba(lib, "print('abc'.upper()[::-1])")


def sync_step(lib: Library) -> Setup:
    def run(_: int) -> None:
        state, steps = {"count": 0}, lib.size
        while state["count"] < steps:
            state.update(step(state))
        expect(state, {"count": steps})

    yield run


def async_loop(steps: int, node: Callable[[Any], Awaitable[Any]]) -> Setup:
    async def run(_: int) -> None:
        state = {"count": 0}
        while state["count"] < steps:
            state.update(await node(state))
        expect(state, {"count": steps})

    return awaiting(run)


def async_step(lib: Library) -> Setup:
    async def add(state: dict[str, int]) -> dict[str, int]:
        return {"count": state["count"] + 1}

    yield from async_loop(lib.size, add)


def threaded_step(lib: Library) -> Setup:
    yield from async_loop(lib.size, lambda state: asyncio.to_thread(step, state))


def longest_path(lines: Waits) -> Setup:
    return awaiting(lambda _: asyncio.sleep(max(map(sum, lines))))


def four_branches(lib: Library) -> Setup:
    yield from longest_path(waits(4, 5))


def pipeline(lib: Library) -> Setup:
    yield from longest_path(waits(100, 3))
