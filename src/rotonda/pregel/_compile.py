"""From channels and their subscribers to a `Plan`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from rotonda._base.diagnostics import brief, did_you_mean, listed, warn
from rotonda._base.waiting import off_loop
from rotonda.channels import BaseChannel
from rotonda.channels.base import MISSING
from rotonda.constants import END, INTERRUPT, ROOT, START
from rotonda.engine.drivers import Action
from rotonda.engine.plan import NodePlan, Plan
from rotonda.engine.policies import sync_timeout_error
from rotonda.engine.state import View
from rotonda.errors import EmptyInputError
from rotonda.graph._face import Callee, UpdateReader, keys_of
from rotonda.managed.is_last_step import Managed
from rotonda.pregel._nodes import ChannelWriteEntry, PregelNode, listed_channels
from rotonda.types import Command

Names = str | Sequence[str]


def compile_plan(
    nodes: Mapping[str, PregelNode],
    given: Mapping[str, Any],
    inputs: Names,
    outputs: Names,
    streamed: Names | None,
) -> Plan:
    managed = {key: each.compute for key, each in given.items() if isinstance(each, Managed)}
    channels = {key: _keyed(key, each) for key, each in given.items() if key not in managed}
    for kind, names in ("Input", inputs), ("Output", outputs), ("Stream", streamed or ()):
        _check_known(f"{kind} channel", listed_channels(names), channels)

    def view(names: Names) -> View:
        keys = listed_channels(names)
        computed = {key: managed[key] for key in keys if key in managed}
        return View(dict.fromkeys(keys), isinstance(names, str), managed=computed)

    keys = keys_of(channels, {})
    reader = UpdateReader(keys, channels, {})
    plan = reader.plan = Plan({}, keys, view(streamed or [*channels]), view(outputs), reader.input)
    plan.input_keys = listed_channels(inputs)
    plan.parse_input = partial(_parse_input, reader, inputs)
    for name, node in nodes.items():
        _check_node(name, node, channels, managed)
        for key in dict.fromkeys(node.triggers):
            plan.subscribers[key] = (*plan.subscribers.get(key, ()), name)
    if plan.subscribers.keys().isdisjoint(plan.input_keys):
        raise ValueError(
            f"Input channel {listed(plan.input_keys)} is not subscribed to by any node, so nothing would run."
        )

    entry = NodePlan(START, Action(_hand_on), plan.state, reader.result, _hand_on)
    entry.edges, plan.nodes[START] = _subscribers(plan, plan.input_keys), entry
    for name, node in nodes.items():
        action, source = _action_of(name, node.steps)
        if node.timeout and action.async_ is None:
            raise sync_timeout_error(name)
        parse = partial(_parse_result, reader, node.writes)
        made = plan.nodes[name] = NodePlan(name, action, view(node.channels), parse, source)
        made.triggers, made.tags, made.metadata = tuple(node.triggers), node.tags, node.metadata
        made.retry, made.cache, made.timeout = node.retry_policy, node.cache_policy, node.timeout
        made.edges = _subscribers(plan, (entry.channel for entry in node.writes))
        if isinstance(inner := getattr(source, "plan", None), Plan):
            plan.depth = max(plan.depth, inner.depth + 1)
    return plan


def _keyed(key: str, channel: Any) -> BaseChannel:
    if key in (ROOT, INTERRUPT) or key.startswith(":"):
        raise ValueError(f"Channel name {key!r} is reserved. Choose another.")
    if not isinstance(channel, BaseChannel):
        raise TypeError(f"Channel {key!r} is {brief(channel)}. Give a channel, such as LastValue(str).")
    own = channel.from_checkpoint(MISSING)  # one object may serve several keys
    own.key = key
    return own


def _check_node(name: str, node: PregelNode, channels: Collection[str], managed: Collection[str]) -> None:
    if name in (START, END, INTERRUPT) or not name.strip() or "|" in name or ":" in name:
        raise ValueError(f"Node name {name!r} is reserved, is blank, or has a '|' or ':'. Choose another.")
    _check_known(f"Node {name} subscribes to channel", node.triggers, channels)
    _check_known(f"Node {name} reads channel", node.reads, [*channels, *managed])
    _check_known(f"Node {name} writes to channel", [entry.channel for entry in node.writes], channels)


def _check_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(
                f"{what} {name!r} not in known channels: {listed(known)}.{did_you_mean(name, known)} "
                "Add it to channels=."
            )


def _subscribers(plan: Plan, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name for key in keys for name in plan.subscribers.get(key, ())}))


def _hand_on(input: Any) -> Any:
    return input


def _action_of(name: str, steps: Sequence[Any]) -> tuple[Action, Any]:
    """With the step that stands for the node: the one that is a graph, or else the first."""
    callees = [Callee(step, name) for step in steps or [_hand_on]]
    actions = [callee.action for callee in callees]
    source = next((each for each in callees if hasattr(each.source, "plan")), callees[0]).source
    if len(actions) == 1:
        return actions[0], source

    def in_turn(value: Any) -> Any:
        return reduce(lambda so_far, action: action.sync(so_far), actions, value)

    async def awaited_in_turn(value: Any) -> Any:
        for action in actions:
            value = await (action.async_(value) if action.async_ else off_loop(action.sync, value))
        return value

    return Action(in_turn, awaited_in_turn if any(action.async_ for action in actions) else None), source


def _parse_result(
    reader: UpdateReader, entries: Sequence[ChannelWriteEntry], result: Any, node: NodePlan
) -> Any:
    writes = []
    for channel, given, skip_none, mapper in entries:
        value = result if given is MISSING else given
        value = mapper(value) if mapper else value
        if not (skip_none and value is None):
            writes.append((channel, value))
    return reader.result(Command(update=writes), node)


def _parse_input(reader: UpdateReader, inputs: Names, given: Any) -> Any:
    if isinstance(given, Command):
        writes, goto = reader.input(given)
        plan = reader.plan
        opened = (key for key, value in writes if _opens(plan, key, value))
        return writes, [*goto, *_subscribers(plan, opened)]
    if isinstance(inputs, str):
        return reader.input(Command(update=[(inputs, given)]))
    if not isinstance(given, Mapping):
        raise TypeError(
            f"Expected a dict with some of {listed(inputs)} as the input, and got {brief(given)}."
        )
    known = [write for write in given.items() if write[0] in inputs]
    if not known:
        raise EmptyInputError(
            f"Received no input for {listed(inputs)}. Give a dict with one of them or more."
        )
    if unknown := [key for key in given if key not in inputs]:
        warn(f"The input's {listed(unknown)} is ignored: the input channels are {listed(inputs)}.")
    return reader.input(Command(update=known))


def _opens(plan: Plan, key: str, value: Any) -> bool:
    """Whether this write alone gives the key a value. A barrier waits for more."""
    if (template := plan.keys.channels.get(key)) is None:
        return True
    channel = template.from_checkpoint(MISSING)
    return channel.update([value]) and channel.is_available()
