"""From a builder to a `Plan`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin

from rotonda._base.diagnostics import add_note
from rotonda._guards import Guards
from rotonda.channels import BaseChannel, BinaryOperatorAggregate, LastValue, UntrackedValue
from rotonda.channels._face import empty_value
from rotonda.channels.base import MISSING
from rotonda.constants import END, ROOT, START
from rotonda.engine.plan import Join, NodePlan, Plan, Router
from rotonda.engine.policies import sync_timeout_error
from rotonda.engine.state import Keys, View
from rotonda.engine.topology import order_deferred
from rotonda.graph._abandoned import replies
from rotonda.graph._callee import Callee
from rotonda.graph._joiners import joiner_of
from rotonda.graph._references import broken_references, remedy
from rotonda.graph._specs import NodeSpec, callee_of
from rotonda.graph._updates import UpdateReader
from rotonda.graph._validity import validator_of
from rotonda.graph.message import add_messages
from rotonda.types import RetryPolicy

if TYPE_CHECKING:
    from rotonda.graph._builder import StateGraph

    Builder = StateGraph[Any, Any, Any, Any]

_DEFAULT_HANDLER = "__default_error_handler__"
_NEVER_LISTS = (str, int, float, bool, dict, Literal, NoneType)


def validate(builder: Builder, breakpoints: Iterable[str]) -> None:
    if first := next(broken_references(builder), None):
        error = ValueError(first.message)
        if first.file:
            add_note(error, f"Added at {first.file}:{first.line}")
        raise error
    for name in breakpoints:
        if name not in builder.nodes:
            raise ValueError(f"Interrupt node `{name}` not found.{remedy(name, builder.nodes)}")


def compile_plan(builder: Builder) -> tuple[Plan, dict[str, NodeSpec]]:
    """The plan, and the nodes' specs with the builder's defaults filled in."""
    views = {kind: schema.view() for kind, schema in builder.schemas.items()}
    defaults = {key: make for schema in builder.schemas.values() for key, make in schema.defaults.items()}
    keys = keys_of(builder.channels, defaults)
    keys.secret = frozenset(key for schema in builder.schemas.values() for key in schema.secret)
    reader = UpdateReader(keys, views[builder.input_schema].keys, defaults)
    state = View(keys.writable, [*keys.writable] == [ROOT], views[builder.state_schema].model)
    output = replace(views[builder.output_schema], managed=None)
    plan = reader.plan = Plan({}, keys, state, output, reader.input)

    plan.guard, plan.close_abandoned = Guards(), replies
    plan.validate = validator_of(builder.schemas[builder.state_schema].kind, views[builder.state_schema])
    plan.input_keys = views[builder.input_schema].keys
    plan.harmless = frozenset(key for key, channel in builder.channels.items() if _is_harmless(channel))

    specs = _with_defaults(builder)
    parse = reader.result
    for name, spec in specs.items():
        callee = callee_of(spec.runnable, name)
        action = callee.action
        node = plan.nodes[name] = NodePlan(name, action, views[spec.input_schema], parse, callee.source)
        node.defer, node.is_handler, node.metadata = spec.defer, spec.is_error_handler, spec.metadata
        node.cache, node.timeout, node.trace = spec.cache_policy, spec.timeout, spec.trace_policy
        node.place, node.function, node.queue = spec.place, callee.function, spec.queue
        if spec.max_visits:
            node.max_visits, node.on_max_visits, plan.has_caps = spec.max_visits, spec.on_max_visits, True
        if spec.retry_policy:
            node.retry = retry_policies(spec.retry_policy)
        if spec.ends:
            node.destinations = (
                dict(spec.ends) if isinstance(spec.ends, Mapping) else dict.fromkeys(spec.ends)
            )
        if spec.timeout and action.async_ is None:
            raise sync_timeout_error(name)
        plan.waits |= spec.defer
        if isinstance(inner := getattr(node.source, "plan", None) if callee.is_runnable else None, Plan):
            plan.depth = max(plan.depth, inner.depth + 1)
    for name, spec in specs.items():
        if spec.error_handler_node:
            plan.nodes[name].handler = plan.nodes[spec.error_handler_node]
    _connect(builder, plan, views)
    if plan.waits:
        order_deferred(plan)
    return plan, specs


def retry_policies(given: RetryPolicy | Sequence[RetryPolicy] | None) -> tuple[RetryPolicy, ...]:
    return (given,) if isinstance(given, RetryPolicy) else tuple(given or ())


def keys_of(channels: Mapping[str, BaseChannel], defaults: Mapping[str, Any]) -> Keys:
    keys = Keys(dict.fromkeys(channels))
    for key, channel in channels.items():
        if type(channel) is BinaryOperatorAggregate:
            keys.reducers[key] = channel.operator
            if key in defaults:
                keys.starts[key] = defaults[key]
            elif channel.value is not MISSING:
                kind = type(channel.value)
                keys.starts[key] = (
                    kind if kind in (list, dict, int, str) else partial(empty_value, channel.typ)
                )
        elif type(channel) is not LastValue:
            keys.channels[key] = channel
    keys.untracked = frozenset(
        key for key, channel in keys.channels.items() if isinstance(channel, UntrackedValue)
    )
    keys.pure = {key: join for key, reducer in keys.reducers.items() if (join := joiner_of(reducer))}
    keys.conversations = frozenset(
        key for key, reducer in keys.reducers.items() if getattr(reducer, "func", reducer) is add_messages
    )
    return keys


def _is_harmless(channel: BaseChannel) -> bool:
    """Whether an update to it can neither lose a list's items nor double them."""
    if type(channel) is BinaryOperatorAggregate:
        return channel.operator is add_messages
    if type(channel) is not LastValue:
        return True
    options = get_args(channel.typ) if get_origin(channel.typ) in (Union, UnionType) else [channel.typ]
    return all((get_origin(option) or option) in _NEVER_LISTS for option in options)


def _with_defaults(builder: Builder) -> dict[str, NodeSpec]:
    specs = {START: NodeSpec(Callee(_hand_on, START), builder.state_schema), **builder.nodes}
    defaults = builder._defaults
    if defaults.error_handler:
        handler = Callee(defaults.error_handler, _DEFAULT_HANDLER)
        specs[_DEFAULT_HANDLER] = NodeSpec(handler, builder.state_schema, is_error_handler=True)
    if not (defaults.error_handler or defaults.retry_policy or defaults.cache_policy or defaults.timeout):
        return specs
    for name in [*specs][1:]:
        spec = specs[name] = replace(specs[name])
        spec.retry_policy = spec.retry_policy or defaults.retry_policy
        spec.timeout = spec.timeout or defaults.timeout
        if not spec.is_error_handler:
            spec.cache_policy = spec.cache_policy or defaults.cache_policy
            spec.error_handler_node = spec.error_handler_node or (defaults.error_handler and _DEFAULT_HANDLER)
    return specs


def _hand_on(input: Any) -> Any:
    return input


def _connect(builder: Builder, plan: Plan, views: Mapping[Any, View]) -> None:
    following = defaultdict(list)
    for start, end in builder.edges:
        if end == END:
            plan.nodes[start].ends = True
        else:
            following[start].append(end)
    for start, ends in following.items():
        plan.nodes[start].edges = tuple(sorted(ends))

    for starts, end in sorted(builder.waiting_edges):
        if end == END:
            for start in starts:
                plan.nodes[start].ends = True
            continue
        name = f"join:{'+'.join(starts)}:{end}"
        join = plan.joins[name] = Join(name, frozenset(starts), end, builder._places.get((starts, end)))
        plan.nodes[end].awaits += (join,)
        plan.waits = True
        for start in join.sources:
            plan.nodes[start].feeds += (join,)

    for source, branches in builder.branches.items():
        node = plan.nodes[source]
        node.routers = tuple(
            Router(
                name,
                branch.path.action,
                views[branch.input_schema] if branch.input_schema else node.view,
                branch.ends and dict(branch.ends),
                not branch.input_schema,
                branch.path.source,
                branch.promised,
                branch.place,
            )
            for name, branch in branches.items()
        )
