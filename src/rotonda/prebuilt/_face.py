"""What other packages may use of `prebuilt`, beside its public names."""

from rotonda.prebuilt._injection import Injection
from rotonda.prebuilt._runnable import JobRunnable

__all__ = ["Injection", "JobRunnable"]
