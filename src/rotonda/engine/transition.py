"""Where a run stands, and the one function that moves it on. Running, editing and replaying all call it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from rotonda._base.diagnostics import brief, did_you_mean, listed
from rotonda._records import Notes, Target, send_slot
from rotonda.constants import END, START
from rotonda.engine import subscriptions
from rotonda.engine.state import Values, Writer, Writes
from rotonda.errors import UnknownNodeError
from rotonda.types import Send

if TYPE_CHECKING:
    from rotonda.engine.plan import NodePlan, Plan, Router

Joins = Mapping[str, Sequence[str]]
Visits = Mapping[str, int]

NONE: Mapping[str, Any] = {}
_NO_EDGES = SimpleNamespace(edges=(), feeds=())


class Result(Writer, Protocol):
    @property
    def notes(self) -> Notes | None: ...


class Finished(Result, Protocol):
    node: NodePlan
    slot: str
    goto: Sequence[Target]


@dataclass(slots=True)
class Position:
    """What a checkpoint holds. It is never changed once made."""

    values: Values  # what the next tasks see
    next: Sequence[Target]  # Sends in the order sent, then nodes by name
    joins: Joins  # one that is complete stays here until its target has run
    deferred: Sequence[str]
    visits: Visits  # of the nodes that have a cap, since the thread's latest input
    # Set if an edit came after some of the next tasks had finished: the keys that they and it added to.
    edited: Mapping[str, Any] | None = None

    @property
    def next_names(self) -> list[str]:
        return names_of(self.next)


class Due(NamedTuple):
    """A scheduled task."""

    slot: str
    node: str
    send: Send | None
    index: int | None  # type: ignore[assignment]  # among the step's Sends

    @property
    def path(self) -> tuple[Any, ...]:
        return ("__pregel_pull", self.node) if self.index is None else ("__pregel_push", self.index, False)


def names_of(targets: Iterable[Target]) -> list[str]:
    return [target if isinstance(target, str) else target.node for target in targets]


def due(plan: Plan, scheduled: Sequence[Target]) -> list[Due]:
    return [
        Due(target, target, None, None)
        if isinstance(target, str)
        else Due(target.node, target.node, target, None)
        if target.node == plan.entry
        else Due(send_slot(index), target.node, target, index)
        for index, target in enumerate(scheduled)
    ]


def in_write_order(tasks: Iterable[Any]) -> list[Any]:
    """A step's tasks, or what is due in it, as their writes apply: by node name, then in the order sent."""
    return sorted(tasks, key=lambda task: task.index is not None)


def advance(
    plan: Plan, at: Position, ran: Sequence[Finished], values: Values | None = None, is_step: bool = True
) -> Position:
    """Where the tasks in `ran` lead, which are in write order. `values` is the state after them, if it is known.

    An edit is no step: it counts no visit.
    """
    if plan.subscribers:
        known = written(plan, at, ran) if values is None and at.edited is not None else values
        values, woken = subscriptions.after_step(plan, at.values, ran, known, is_step)
        return Position(values, with_more([to for task in ran for to in task.goto], woken), NONE, (), NONE)
    if values is None:
        values = plan.keys.apply(at.values, ran) if at.edited is None else written(plan, at, ran)
    if len(ran) != 1 or plan.waits or at.deferred:
        after = _merged(plan, at, ran, values)
    elif not (goto := ran[0].goto):
        after = Position(values, ran[0].node.edges, NONE, (), at.visits)
    elif len(goto) == 1 and not ran[0].node.edges:
        after = Position(values, goto, NONE, (), at.visits)
    else:
        after = _merged(plan, at, ran, values)
    if plan.has_caps:
        # A step is one visit, however many Sends the node gets in it.
        capped = {task.name for task in ran if is_step and plan.nodes[task.name].max_visits}
        after.visits = {**at.visits, **{name: at.visits.get(name, 0) + 1 for name in capped}}
        after = _diverted(plan, after)
    if not after.next and is_step and plan.keys.channels:
        plan.keys.finish(values)
    return after


def leading_to(plan: Plan, at: Position, targets: Sequence[Target]) -> Position:
    """As if a task that wrote nothing had chosen these."""
    chooser: Any = SimpleNamespace(node=_NO_EDGES, name=plan.entry, slot="", goto=targets)
    return advance(plan, at, [chooser], at.values)


def runs_ahead(plan: Plan, at: Position) -> bool:
    """Under the eager schedule: whether this is more than a step of one task."""
    return len(at.next) > 1 or any(name in plan.nodes and not plan.nodes[name].defer for name in at.deferred)


def written(
    plan: Plan, at: Position, ran: Sequence[Result], trial: bool = False, is_step: bool = True
) -> Values:
    """The state after these tasks' writes, and after the edits that came once they had finished."""
    if at.edited is None:
        return plan.keys.apply(at.values, ran, trial=trial, is_step=is_step)
    values = plan.keys.replaced(at.values, at.edited)
    return plan.keys.apply(values, [*map(standing_writes, ran)], trial=trial, is_step=is_step)


def standing_writes(task: Result) -> Writes:
    """Those that no edit has taken in or replaced."""
    overruled = (task.notes or {}).get("overruled", ())
    return Writes(task.name, [write for write in task.writes or () if write[0] not in overruled], task)


def _merged(plan: Plan, at: Position, ran: Sequence[Finished], values: Values) -> Position:
    targets = [target for task in ran for target in (*task.node.edges, *task.goto)]
    sends = [target for target in targets if isinstance(target, Send)]
    names = {target for target in targets if isinstance(target, str)}
    if not (plan.waits or at.deferred):
        return Position(values, [*sends, *sorted(names)], NONE, (), at.visits)

    slots = {task.slot for task in ran}
    left = consume(plan, at.joins, slots)
    joins = {name: arrived for name, arrived in left.items() if name in plan.joins}
    for task in ran:
        for join in task.node.feeds:
            joins[join.name] = sorted({*joins.get(join.name, ()), task.node.name})
    names.update(plan.joins[name].target for name in joins if _complete(plan, joins, name))
    names.update(name for name in still_waiting(plan, at, slots) if name in plan.nodes)
    deferred = {name for name in names if plan.nodes[name].defer}
    if names == deferred and not sends:  # their turn has come, unless another of them leads there
        deferred = {name for name in names if not plan.nodes[name].behind.isdisjoint(names)}
        deferred = set() if deferred == names else deferred
    return Position(values, [*sends, *sorted(names - deferred)], joins, sorted(deferred), at.visits)


def still_waiting(plan: Plan, at: Position, gone: Collection[str]) -> list[str]:
    """`at.deferred` also holds the nodes that eager branches have reached, until those have had their turn."""
    return [
        name for name in at.deferred if name not in gone or (name in plan.nodes and plan.nodes[name].defer)
    ]


def _diverted(plan: Plan, at: Position) -> Position:
    """With each node that has used up its visits replaced as its `on_max_visits` says."""
    while at.visits:
        names = at.next_names
        instead = {
            name: other for name in names if (other := stand_in(plan, at.visits, name)) not in (name, None)
        }
        if not instead:
            break
        goto = [target for target, name in zip(at.next, names, strict=True) if name not in instead]
        goto += [other for other in instead.values() if other and other != END]
        # As if those nodes had run and led only there, so that joins and deferred nodes move on.
        skipped: list[Any] = [SimpleNamespace(node=_NO_EDGES, slot=name, goto=()) for name in instead]
        skipped[0].goto = goto
        at = _merged(plan, at, skipped, at.values)
    return at


def stand_in(plan: Plan, visits: Visits, name: str | None) -> str | None:
    """The node that runs when `name` is due: itself, another, END, or None if there is nowhere to go."""
    for _ in range(len(visits) + 1):
        node = plan.nodes.get(name) if name else None
        if node is None or not node.max_visits or visits.get(node.name, 0) < node.max_visits:
            return name
        name = node.on_max_visits
    return None


def consume(plan: Plan, joins: Joins, ran: Collection[str]) -> dict[str, Sequence[str]]:
    """`joins` without those whose target is among the slots that ran."""
    return {
        name: arrived
        for name, arrived in joins.items()
        if not (_complete(plan, joins, name) and plan.joins[name].target in ran)
    }


def rejoined(plan: Plan, joins: Joins) -> Joins:
    """Stored progress of joins. If one has changed since, those with its target keep who has arrived."""
    current = {name: arrived for name, arrived in joins.items() if name in plan.joins}
    for name in joins.keys() - current.keys():
        target = plan.nodes.get(name.rpartition(":")[2])
        for join in target.awaits if target else ():
            current.setdefault(join.name, sorted(join.sources.intersection(joins[name])))
    return current


def _complete(plan: Plan, joins: Joins, name: str) -> bool:
    return name in plan.joins and plan.joins[name].sources.issubset(joins[name])


def with_more(scheduled: Sequence[Target], more: Sequence[Target]) -> list[Target]:
    """Add targets to a step, leaving each of its tasks in its slot."""
    both = [*scheduled, *more]
    return [*(t for t in both if isinstance(t, Send)), *sorted({t for t in both if isinstance(t, str)})]


def routed(plan: Plan, node: NodePlan, router: Router, choice: Any) -> list[Target]:
    """The targets that a router's return value stands for."""
    labels = router.labels
    if type(choice) is str:  # the usual case, in one look-up
        name = choice if labels is None else labels.get(choice)
        if type(name) is str and name != START and name in plan.nodes:
            return [name]
    targets: list[Target] = []
    for label in choice if isinstance(choice, (list, tuple)) else (choice,):
        target = label
        if labels is not None and not isinstance(label, Send):
            try:
                target = labels[label]
            except (KeyError, TypeError):
                raise UnknownNodeError(
                    f"The router {router.name!r} after {node.name!r} returned {label!r}, which is not one of "
                    f"its labels: {listed(labels)}.{did_you_mean(label, labels)} "
                    "Return one of them, or add it to the path map of add_conditional_edges()."
                ) from None
        if type(target) is str and target in plan.nodes and target != START:
            targets.append(target)
        else:
            targets += checked(plan, [target], f"The router {router.name!r} after {node.name!r}")
    return targets


def checked(plan: Plan, targets: Iterable[Any], who: str) -> list[Target]:
    """`targets` without END, once each is known to name a node."""
    valid: list[Target] = []
    for target in targets:
        name = target.node if isinstance(target, Send) else target
        if isinstance(name, str) and name in plan.nodes and name != START:
            valid.append(target if isinstance(target, Send) else plan.nodes[name].name)  # not a str enum
        elif not isinstance(target, str) or target != END:
            raise UnknownNodeError(
                f"{who} did not return a valid destination: {_unknown(plan, target, name)}"
            )
    return valid


def _unknown(plan: Plan, target: Any, name: Any) -> str:
    known = [node.name for node in plan.nodes.values() if node.name != START and not node.is_handler]
    remedy = f"Name one of {listed(known)}"
    if isinstance(target, Send):
        return f"a Send goes to {name!r}, which is not a node.{did_you_mean(name, known)} {remedy}."
    if isinstance(name, str):
        return f"{name!r} is not a node.{did_you_mean(name, known)} {remedy}, or END."
    return f"{brief(name)} is not a node's name. {remedy}, or END, or give a path map that translates it."
