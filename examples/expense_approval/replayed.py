"""The workflow for `rotonda replay`, with the reviewer that the environment names."""

from pathlib import Path
from typing import Any

from .graph import build
from .ledger import Ledger
from .reviewers import configured_reviewer


def graph() -> Any:
    # Not the real ledger, so that no replayed node can claim an expense or send a notice.
    return build(configured_reviewer(), Ledger(Path(":memory:"))).compile(name="expense_approval")
