"""Who runs next."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from rotonda._base.diagnostics import brief, did_you_mean, listed
from rotonda.constants import END, START
from rotonda.errors import UnknownNodeError
from rotonda.types import Send

if TYPE_CHECKING:
    from rotonda._records import Target
    from rotonda.engine._plan import NodePlan, Plan, Router

Joins = Mapping[str, Sequence[str]]

_NO_JOINS: Joins = {}


class Finished(Protocol):
    node: NodePlan
    slot: str
    goto: Sequence[Target]


class Schedule:
    __slots__ = ("deferred", "joins", "next")

    def __init__(
        self, next: Sequence[Target] = (), joins: Joins = _NO_JOINS, deferred: Sequence[str] = ()
    ) -> None:
        self.next = next  # Sends in the order sent, then nodes by name
        self.joins = joins  # one that is complete stays here until its target has run
        self.deferred = deferred

    def running(self, targets: Sequence[Target]) -> Schedule:
        """The same joins and deferred nodes, with other tasks to run."""
        return Schedule(targets, self.joins, self.deferred)

    @property
    def next_names(self) -> list[str]:
        return [target if isinstance(target, str) else target.node for target in self.next]


def advance(plan: Plan, before: Schedule, ran: Sequence[Finished]) -> Schedule:
    """The schedule after the tasks in `ran`, which are in the order that their writes apply."""
    if len(ran) == 1 and not plan.waits:
        edges, goto = ran[0].node.edges, ran[0].goto
        if not goto or (not edges and len(goto) == 1):
            return Schedule(goto or edges)
    return _merged(plan, before, ran)


def _merged(plan: Plan, before: Schedule, ran: Sequence[Finished]) -> Schedule:
    targets = [target for task in ran for target in (*task.node.edges, *task.goto)]
    sends = [target for target in targets if isinstance(target, Send)]
    names = {target for target in targets if isinstance(target, str)}
    if not plan.waits:
        return Schedule([*sends, *sorted(names)])

    joins = {
        name: arrived
        for name, arrived in consume(plan, before.joins, {task.slot for task in ran}).items()
        if name in plan.joins
    }
    for task in ran:
        for join in task.node.feeds:
            joins[join.name] = sorted({*joins.get(join.name, ()), task.node.name})
    names.update(plan.joins[name].target for name in joins if _complete(plan, joins, name))
    names.update(name for name in before.deferred if name in plan.nodes)
    deferred = {name for name in names if plan.nodes[name].defer}
    if names == deferred:
        return Schedule([*sends, *sorted(names)], joins)
    return Schedule([*sends, *sorted(names - deferred)], joins, sorted(deferred))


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


def slots(plan: Plan, scheduled: Sequence[Target]) -> Iterator[tuple[str, str, Send | None]]:
    """The slot, node and `Send` of each scheduled task."""
    for index, target in enumerate(scheduled):
        if isinstance(target, str):
            yield target, target, None
        else:
            yield slot_of(plan, index, target), target.node, target


def slot_of(plan: Plan, index: int, send: Send) -> str:
    return send.node if send.node == plan.entry else f":{index}"


def path_of(slot: str) -> tuple[Any, ...]:
    return (
        ("__pregel_push", int(slot[1:]), False)
        if slot[:1] == ":" and slot[1:].isdigit()
        else ("__pregel_pull", slot)
    )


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
