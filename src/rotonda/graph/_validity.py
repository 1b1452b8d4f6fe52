"""Holding writes to the state's pydantic model, since a stored value that it refuses would fail every later reader."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any

from rotonda._base.diagnostics import add_note, listed
from rotonda._base.optional import is_model_class, loaded
from rotonda.constants import START
from rotonda.engine.state import Values, View, Writer


@dataclass(slots=True)
class Validator:
    kind: Any
    view: View

    def __call__(self, values: Values, writers: Sequence[Writer]) -> None:
        """Rejects those who made `values` invalid. A key that they did not write may be missing or invalid."""
        written = {key for writer in writers for key, _ in writer.writes or ()}.intersection(self.view.keys)
        if not written:
            return
        try:
            self.view.read(values, 1)
        except loaded("pydantic_core", "ValidationError") as error:
            places = [detail["loc"] for detail in error.errors()]
            keys = written.intersection(place[0] for place in places if place)
            if () in places and self._is_whole(values):  # a rule for the model as a whole
                keys = written
            if not keys:
                return
            blamed = [each for each in writers if not keys.isdisjoint(key for key, _ in each.writes or ())]
            names = dict.fromkeys(writer.name for writer in blamed)
            who = "The caller" if [*names] == [START] else f"The update of {listed(names)}"
            add_note(error, f"{who} gave {listed(sorted(keys))} a value that {self.kind.__name__} refuses.")
            for writer in blamed:
                writer.reject(error)
            raise
        except Exception:
            # A validator may count on keys that come later. If not, the next reader hears of it.
            return

    def _is_whole(self, values: Values) -> bool:
        if is_model_class(self.kind):
            required = [key for key, info in self.kind.model_fields.items() if info.is_required()]
        else:
            required = [
                each.name for each in fields(self.kind) if each.default is each.default_factory is MISSING
            ]
        return all(key in values or key not in self.view.keys for key in required)


def validator_of(kind: Any, view: View) -> Validator | None:
    return Validator(kind, view) if view.model and hasattr(kind, "__pydantic_validator__") else None
