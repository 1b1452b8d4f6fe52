"""What other packages may use of `observe`, beside its public names."""

from rotonda.observe._diff import changes
from rotonda.observe._history import History, masked_thread, stored_shape
from rotonda.observe._json import TYPE, to_json

__all__ = ["TYPE", "History", "changes", "masked_thread", "stored_shape", "to_json"]
