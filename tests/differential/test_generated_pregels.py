"""Random graphs of channels and subscribers, on both libraries."""

import operator
import random
from importlib import import_module
from typing import Any

import pytest

KINDS = {
    # With a value to start from, LangGraph's snapshots would list subscribers that it does not run.
    "reduced": lambda channels: channels.BinaryOperatorAggregate(Any, operator.add),
    "ephemeral": lambda channels: channels.EphemeralValue(int, guard=False),
    "topic": lambda channels: channels.Topic(int),
    "kept": lambda channels: channels.Topic(int, accumulate=True),
    "late": lambda channels: channels.LastValueAfterFinish(int),
    "barrier": lambda channels: channels.NamedBarrierValue(int, {0, 1}),
    "plain": lambda channels: channels.LastValue(int),
}


def story(package, seed):
    channels, pregel = import_module(f"{package}.channels"), import_module(f"{package}.pregel")
    draw = random.Random(seed)
    kinds = {"a": draw.choice(["plain", "ephemeral", "reduced"])} | {
        key: draw.choice([*KINDS]) for key in "bcdef"
    }
    keys, nodes = [*kinds], {}
    for number in range(5):
        triggers = draw.sample(keys[: number + 1], min(number + 1, draw.randint(1, 2)))
        later = keys if draw.random() < 0.15 else keys[number + 1 :]
        node = pregel.NodeBuilder().subscribe_to(*triggers).read_from(draw.choice(keys))
        node.do(lambda read, number=number: (len(repr(sorted(read.items()))) + number) % 2)
        nodes[f"n{number}"] = node.write_to(*draw.sample(later, min(len(later), 2)))
    graph = pregel.Pregel(
        nodes=nodes,
        channels={key: KINDS[kind](channels) for key, kind in kinds.items()},
        interrupt_before_nodes=draw.sample([*nodes], draw.randint(0, 1)),
        input_channels="a",
        output_channels=keys,
        checkpointer=import_module(f"{package}.checkpoint.memory").InMemorySaver(),
    )
    config, told = {"configurable": {"thread_id": "t"}, "recursion_limit": 8}, []
    try:
        for given in (1, draw.choice([2, None]), 3):
            told.append(graph.invoke(given, config, durability="sync"))
    except Exception as error:
        return [*told, type(error).__name__]
    return told + [
        (each.metadata["step"], each.values, each.next) for each in graph.get_state_history(config)
    ]


@pytest.mark.parametrize("seed", range(60))
def test_results_and_history_are_the_same(seed):
    pytest.importorskip("langgraph")
    assert story("rotonda", seed) == story("langgraph", seed)
