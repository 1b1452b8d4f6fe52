"""What other packages may use of `compat`, beside its public names."""

from rotonda.compat._migration import scan

__all__ = ["scan"]
