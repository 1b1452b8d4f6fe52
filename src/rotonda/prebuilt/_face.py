"""What other packages may use of `prebuilt`, beside its public names."""

from rotonda.prebuilt._runnable import JobRunnable

__all__ = ["JobRunnable"]
