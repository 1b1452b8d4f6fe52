"""Turning what a node returned, or a caller gave, into writes and targets."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import brief, listed
from rotonda._base.hints import annotations_of
from rotonda._base.optional import is_model_class
from rotonda._records import Target, Write
from rotonda._secrets import mask
from rotonda.channels import DeltaChannel
from rotonda.constants import ROOT, START
from rotonda.engine.transition import checked
from rotonda.errors import InvalidUpdateError
from rotonda.graph._messages import with_ids, with_whole_messages
from rotonda.graph._schema import has_keys
from rotonda.types import Command, Send

if TYPE_CHECKING:
    from rotonda.engine.plan import NodePlan, Plan
    from rotonda.engine.state import Keys

Parsed = tuple[list[Write], Sequence[Target]]


class UpdateReader:
    plan: Plan

    def __init__(
        self, keys: Keys, input_keys: Collection[str], defaults: Mapping[str, Callable[[], Any]]
    ) -> None:
        self._keys = keys.writable
        self._key_set = frozenset(keys.writable)
        deltas = [key for key, channel in keys.channels.items() if isinstance(channel, DeltaChannel)]
        self._namers = dict.fromkeys(deltas, with_whole_messages) | dict.fromkeys(
            keys.conversations, with_ids
        )
        self._input_keys = input_keys
        self._input_key_set = frozenset(input_keys)
        self._defaults = defaults
        self._is_bare = ROOT in self._keys
        self._is_plain = not (self._is_bare or self._namers)

    def result(self, result: Any, node: NodePlan) -> Parsed:
        if type(result) is dict and self._is_plain and self._key_set.issuperset(result):
            return [*result.items()], ()
        return self._parse(result, node.name, self._keys)

    def input(self, given: Any) -> Parsed:
        if type(given) is dict and self._is_plain and self._input_key_set.issuperset(given):
            return [*given.items()], ()
        if isinstance(given, Command):
            if given.graph == Command.PARENT:
                raise InvalidUpdateError(
                    "There is no parent graph: a Command given as input cannot have graph=."
                )
            return self._parse(given, START, self._keys)
        writes, goto = self._parse(given, START, self._input_keys)
        if self._defaults and not isinstance(given, dict):
            writes = [(key, value) for key, value in writes if not self._is_only_default(given, key, value)]
        return writes, goto

    def _is_only_default(self, record: Any, key: str, value: Any) -> bool:
        """A reducer key starts from its default, so an input that only repeats it would count it twice."""
        if key not in self._defaults:
            return False
        if is_model_class(type(record)):
            return key not in record.model_fields_set
        return bool(value == self._defaults[key]())

    def _parse(self, result: Any, node: str, keys: Collection[str]) -> Parsed:
        is_several = isinstance(result, (list, tuple)) and any(isinstance(item, Command) for item in result)
        writes: list[Write] = []
        goto: list[Target] = []
        for part in result if is_several else (result,):
            if isinstance(part, Send):
                part = Command(goto=part)
            if not isinstance(part, Command):
                writes += self._writes(part, node, keys)
                continue
            if part.graph is not None:
                goto.append(Send(Command.PARENT, part))
                continue
            writes += self._writes(part.update, node, keys, from_command=True)
            targets = (
                part.goto if isinstance(part.goto, (list, tuple, set)) else [part.goto] if part.goto else []
            )
            goto += checked(
                self.plan, targets, "The caller's Command" if node == START else f"The Command of {node!r}"
            )
        if namers := self._namers:
            writes = [(key, namers[key](value) if key in namers else value) for key, value in writes]
        return writes, goto

    def _writes(
        self, update: Any, node: str, keys: Collection[str], from_command: bool = False
    ) -> list[Write]:
        if update is None:
            return []
        if self._is_bare:
            return [(ROOT, update)]
        if isinstance(update, Mapping):
            return [write for write in update.items() if write[0] in keys]
        if from_command and isinstance(update, (list, tuple)) and all(_is_pair(item) for item in update):
            return [(key, value) for key, value in update if key in keys]
        if has_keys(type(update)):
            present = [key for key in keys if key in _field_names(update) and hasattr(update, key)]
            if present or node == START:
                return [(key, getattr(update, key)) for key in present if not _is_unset_none(update, key)]
        raise InvalidUpdateError(self._complaint(update, node, keys))

    def _complaint(self, update: Any, node: str, keys: Collection[str]) -> str:
        shown = brief(mask(update, self._key_set))  # a graph around this one may hold any of them secret
        example = f"{{{next(iter(keys), 'key')!r}: ...}}"
        if node == START:
            return f"Expected dict, got {shown} as the input. Pass the state's keys, as in {example}."
        remedy = f"Return the keys that changed, as in {example}, or a Command, or None. The keys are {listed(keys)}."
        if inspect.iscoroutine(update):
            update.close()
            remedy = "Make the node `async def`, and await that call."
        elif isinstance(update, str) and update in self.plan.nodes:
            remedy = f"To go to that node, return Command(goto={update!r}), or use add_conditional_edges()."
        elif isinstance(update, list) and update and isinstance(update[0], Send):
            remedy = "To fan out, return Command(goto=[Send(...), ...]), or return the Sends from a router."
        return f"Expected dict, got {shown} from node {node!r}. {remedy}"


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def _field_names(record: Any) -> Collection[str]:
    kind = type(record)
    if is_model_class(kind):
        return kind.model_fields  # type: ignore[no-any-return]
    return {name for base in kind.__mro__ for name in annotations_of(base)}


def _is_unset_none(record: Any, key: str) -> bool:
    """A model's optional field that nobody set is no update."""
    return (
        is_model_class(type(record)) and getattr(record, key) is None and key not in record.model_fields_set
    )
