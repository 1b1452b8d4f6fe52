"""What an import did, and why it left something behind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rotonda._blobs import CannotCarry
from rotonda.errors import CorruptCheckpointError, MissingExtraError, StorageError, UnloadableValueError


@dataclass(kw_only=True)
class ImportReport:
    """After a dry run, the figures are those that a real run would give."""

    threads_found: int = 0
    threads_imported: int = 0
    threads_present: int = 0  # the target had them already
    threads_waiting: int = 0  # of those imported, the ones that are paused or failed
    checkpoints: int = 0
    items_imported: int = 0
    items_present: int = 0
    threads_left: dict[str, str] = field(default_factory=dict)  # why, by thread id
    items_left: dict[tuple[tuple[str, ...], str], str] = field(default_factory=dict)  # by namespace and key
    notes: dict[str, str] = field(default_factory=dict)  # on imported threads that may resume differently

    @property
    def complete(self) -> bool:
        """Whether nothing was left behind."""
        return not self.threads_left and not self.items_left


@contextmanager
def contained() -> Iterator[None]:
    """Rows may hold anything, so what goes wrong while reading one concerns its thread or item alone."""
    try:
        yield
    except (MissingExtraError, UnloadableValueError, CorruptCheckpointError) as error:
        raise CannotCarry(str(error)) from error
    except (CannotCarry, StorageError):  # a database that fails stops the whole import
        raise
    except Exception as error:
        raise CannotCarry(
            f"Its rows are damaged, or of an unknown form ({type(error).__name__}: {str(error)[:200]}). "
            "Check that LangGraph can read it."
        ) from error
