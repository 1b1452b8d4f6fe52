"""What the command line may use of `server`, beside its public names. The fleet's face is `_runs`."""

from rotonda.server._auth.keys import create_key, revoke_key, stored_keys
from rotonda.server._data.storage import database_of, open_at
from rotonda.server._http.app import app_for, beside_a_worker
from rotonda.server._http.serve import check_address, check_port, listen
from rotonda.server._project import ProjectError, from_environment, load_object, load_project
from rotonda.server._runs.services import Services

__all__ = [
    "ProjectError",
    "Services",
    "app_for",
    "beside_a_worker",
    "check_address",
    "check_port",
    "create_key",
    "database_of",
    "from_environment",
    "listen",
    "load_object",
    "load_project",
    "open_at",
    "revoke_key",
    "stored_keys",
]
