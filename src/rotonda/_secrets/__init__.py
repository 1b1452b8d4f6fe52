"""Keeping secrets out of what is shown and stored."""

from rotonda._secrets.credentials import looks_secret, names_credential, storable_metadata
from rotonda._secrets.masking import MASK, mask, without_inputs
from rotonda._secrets.scrubbing import Scrubber
from rotonda._secrets.unmasking import masked_keys, unmask, unmask_update

__all__ = [
    "MASK",
    "Scrubber",
    "looks_secret",
    "mask",
    "masked_keys",
    "names_credential",
    "storable_metadata",
    "unmask",
    "unmask_update",
    "without_inputs",
]
