"""What other packages may use of `usage`, beside its public names."""

from rotonda.usage._budget import Budgets, Guard, as_budgets
from rotonda.usage._calls import Call, read_call, read_llm_output
from rotonda.usage._prices import cost_of
from rotonda.usage._reporting import record

__all__ = ["Budgets", "Call", "Guard", "as_budgets", "cost_of", "read_call", "read_llm_output", "record"]
