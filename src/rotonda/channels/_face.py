"""What other packages may use of `channels`, beside its public names."""

from rotonda.channels._single import empty_value, overwritten

__all__ = ["empty_value", "overwritten"]
