"""What other packages may use of `store`, beside its public names."""

from rotonda.store._marks import marks_of
from rotonda.store._sql import SqlStore
from rotonda.store._tables import microseconds, namespace_text
from rotonda.store._values import Values

__all__ = ["SqlStore", "Values", "marks_of", "microseconds", "namespace_text"]
