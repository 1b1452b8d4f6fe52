"""What other packages may use of `observe`, beside its public names."""

from rotonda.observe._diff import changes
from rotonda.observe._history import History, in_full, masked_thread, stored_shape
from rotonda.observe._json import TYPE, to_json
from rotonda.observe._replay import Options, Replayer
from rotonda.observe._report import explanation, place_of

__all__ = [
    "TYPE",
    "History",
    "Options",
    "Replayer",
    "changes",
    "explanation",
    "in_full",
    "masked_thread",
    "place_of",
    "stored_shape",
    "to_json",
]
