"""Keeping secrets out of what is shown and stored."""

from rotonda._secrets.credentials import looks_secret, names_credential, storable_metadata
from rotonda._secrets.masking import MASK, mask

__all__ = ["MASK", "looks_secret", "mask", "names_credential", "storable_metadata"]
