"""What other packages may use of `types`, beside its public names."""

from rotonda.types._control import NO_DEFAULT, Question
from rotonda.types._policies import retry_after

__all__ = ["NO_DEFAULT", "Question", "retry_after"]
