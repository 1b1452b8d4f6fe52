"""Ctrl-C at any moment ends the call, frees the thread, and loses nothing.

`ROTONDA_TRIES=500 pytest tests/engine/test_ctrl_c.py` tries that many moments for each kind of work.
"""

import os
import random
import signal
import time
from contextlib import suppress

import pytest
from support.graphs import chain, logs, one_node, side_by_side

from rotonda.func import task

TRIES = int(os.environ.get("ROTONDA_TRIES", 15))
NAMES = [*"abcdef"]


def nodes():
    return side_by_side(**{name: logs(name) for name in NAMES})


def subgraphs():
    return side_by_side(**{name: chain(work=logs(name)).compile() for name in NAMES})


def tasks():
    echo = task(name="echo")(lambda name: name)
    return one_node(lambda _: {"log": [future.result() for future in [*map(echo, NAMES)]]})


@pytest.fixture
def ctrl_c_in():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.timeout(60 + TRIES, method="thread")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # it may hit a finalizer
@pytest.mark.parametrize("build", [nodes, subgraphs, tasks])
def test_ctrl_c_at_a_random_moment(saver, build, ctrl_c_in):
    graph, chance, durations = build().compile(saver), random.Random(0), []
    for attempt in range(3):
        began = time.perf_counter()
        graph.invoke({}, {"configurable": {"thread_id": f"undisturbed {attempt}"}})
        durations.append(time.perf_counter() - began)
    for attempt in range(TRIES):
        config = {"configurable": {"thread_id": str(attempt)}}
        with suppress(KeyboardInterrupt):
            ctrl_c_in(chance.uniform(1e-6, min(durations)))
            graph.invoke({}, config)
            ctrl_c_in(0)
        onward = None if graph.get_state(config).metadata else {}
        assert graph.invoke(onward, config, busy_timeout=0)["log"] == NAMES
