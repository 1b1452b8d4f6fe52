"""The guard rails: what is legal, and probably not what its author meant."""

from rotonda._guards import in_place, missing_keys, updates
from rotonda._guards.checks import Finding, check, enforce, finding
from rotonda._guards.learnt import Learnt

__all__ = ["Finding", "Guards", "check", "enforce", "finding", "typecheck"]


class Guards(Learnt):
    """One plan's `Guard`."""

    inspect_input = staticmethod(updates.inspect_input)
    inspect_edit = staticmethod(updates.inspect_edit)
    inspect_result = staticmethod(updates.inspect_result)
    inspect_end = staticmethod(updates.inspect_end)
    remember = staticmethod(in_place.remember)
    check_node = staticmethod(in_place.check_node)
    check_router = staticmethod(in_place.check_router)
    check_step = staticmethod(in_place.check_step)
    explain_missing_key = staticmethod(missing_keys.explain_missing_key)
