"""Whether a replayed step counts as the same as the recorded one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypeAlias

from rotonda._base.diagnostics import brief, did_you_mean, listed
from rotonda._base.hints import signature
from rotonda._langchain import as_openai_message
from rotonda._records import Target
from rotonda.constants import ROOT
from rotonda.engine.replaying import NOT_RECORDED
from rotonda.engine.transition import names_of
from rotonda.observe._json import to_json
from rotonda.types import Send

Compare: TypeAlias = Literal["state", "route"] | Sequence[str] | Callable[..., Any]


@dataclass(frozen=True, slots=True)
class ReplayedStep:
    """What a step did, then or now."""

    update: Mapping[str, Any]  # what its nodes returned
    values: Mapping[str, Any]  # those keys, after the reducers
    next: tuple[str, ...]


class Judge:
    """The route always counts. `compare` says what else does."""

    def __init__(self, compare: Compare, min_score: float, known_keys: Collection[str]) -> None:
        self.min_score = min_score
        self.scorer = compare if callable(compare) else None
        self._keys: Collection[str] | None = None
        self.is_strict = compare == "state"
        if callable(compare):
            self._is_evaluator = "outputs" in signature(compare).parameters
        elif isinstance(compare, str):
            if compare not in ("state", "route"):
                raise ValueError(
                    f"compare= is 'state', 'route', a list of keys such as [{compare!r}], or a function."
                )
            self._keys = () if compare == "route" else None
        else:
            self._keys = compare
            for key in (key for key in compare if key not in known_keys and ROOT not in known_keys):
                raise ValueError(
                    f"The state has no key {key!r}.{did_you_mean(key, known_keys)} It has {listed(known_keys)}."
                )

    def counts(self, key: str) -> bool:
        return self._keys is None or key in self._keys

    def score(
        self, state: Mapping[str, Any], old: ReplayedStep, new: ReplayedStep, wait: Callable[[Any], Any]
    ) -> tuple[float, str]:
        """With the scorer's comment. Of several results, the lowest."""
        assert self.scorer
        if self._is_evaluator:  # as agentevals and openevals make them
            given = {"inputs": state, "outputs": new.values, "reference_outputs": old.values}
            wanted = signature(self.scorer).parameters
            result = self.scorer(**{name: _plain(value) for name, value in given.items() if name in wanted})
        else:
            result = self.scorer(old, new)
        result = wait(result) if inspect.iscoroutine(result) else result
        return min(map(_as_score, result if isinstance(result, list) and result else [result]))


def _plain(value: Any) -> Any:
    """Evaluators take JSON, with messages in OpenAI's form."""
    if isinstance(value, (list, tuple)):
        return [*map(_plain, value)]
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: _plain(item) for key, item in value.items()}
    return to_json(as_openai_message(value) or value)


def _as_score(result: Any) -> tuple[float, str]:
    told = result if isinstance(result, Mapping) else {"score": result}
    if not isinstance(score := told.get("score"), Real) or score != score:
        raise TypeError(
            f"A scorer returns a number, True or False, or a dict with a 'score', not {brief(result)}."
        )
    return float(score), str(told.get("comment") or "")


def other_route(
    recorded: Sequence[Target], replayed: Sequence[Target], is_same: Callable[[Any, Any], bool]
) -> str:
    then, now = names_of(recorded), names_of(replayed)
    if then != now:
        return (
            f"It went to {listed(then) if then else 'END'}, and now goes to {listed(now) if now else 'END'}."
        )
    for old, new in zip(recorded, replayed, strict=True):
        if not isinstance(new, Send) or new.arg is NOT_RECORDED:
            continue
        if not (isinstance(old, Send) and is_same(old.arg, new.arg)):
            return f"The Send to {new.node!r} now carries something else."
    return ""
