"""Tokens, calls and money: counting them, and stopping a run that has spent its budget."""

from rotonda.errors import BudgetExceededError
from rotonda.usage._budget import Budget, check_budget
from rotonda.usage._clients import recorded
from rotonda.usage._prices import set_price
from rotonda.usage._reporting import Usage, UsageTracker, report_usage, track_usage

__all__ = [
    "Budget",
    "BudgetExceededError",
    "Usage",
    "UsageTracker",
    "check_budget",
    "recorded",
    "report_usage",
    "set_price",
    "track_usage",
]
