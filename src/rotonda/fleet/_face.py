"""What the command line may use of `fleet`, beside its public names."""

from rotonda.fleet._dispatcher import TemporalDispatcher
from rotonda.fleet._local import FleetError, local_fleet
from rotonda.fleet._tables import require_postgres
from rotonda.fleet._worker import WorkerError, export_metrics, work

__all__ = [
    "FleetError",
    "TemporalDispatcher",
    "WorkerError",
    "export_metrics",
    "local_fleet",
    "require_postgres",
    "work",
]
