"""Which runs go first. A lower rank does, as with Temporal's priority keys."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rotonda.server._data.schema import Run
from rotonda.server._data.vault import Vault
from rotonda.server._problems import Refusal
from rotonda.server._runs import answering

KEY = "queue_priority"  # of a run's metadata, which every client can set

_ANSWER = 1
_RANKS = {"high": 2, "normal": 3, "low": 4}

# `rank_of` for a row `r` of the runs, whose request may be sealed.
RANK_IN_POSTGRES = f"""CASE
    WHEN EXISTS (SELECT 1 FROM @server_answers a WHERE a.thread_id = r.thread_id AND a.run_id = r.run_id) THEN {_ANSWER}
    WHEN strpos(r.metadata, '"{KEY}": "high"') > 0 THEN {_RANKS["high"]}
    WHEN strpos(r.metadata, '"{KEY}": "low"') > 0 THEN {_RANKS["low"]} ELSE {_RANKS["normal"]} END"""


def check(metadata: Mapping[str, Any] | None, restricted: bool) -> None:
    given = (metadata or {}).get(KEY, "normal")
    if not isinstance(given, str) or given not in _RANKS:
        raise Refusal(422, f"The metadata's {KEY} must be one of {', '.join(_RANKS)}.")
    if given == "high" and restricted:
        raise Refusal(403, f"Only an admin may go before other callers' runs. Leave {KEY} out.")


def rank_of(run: Run, vault: Vault) -> int:
    if answering.is_answer(vault.show(run.request)):
        return _ANSWER
    return _RANKS.get(str(run.metadata.get(KEY)), _RANKS["normal"])
