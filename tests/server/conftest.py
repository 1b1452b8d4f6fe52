import uuid

import pytest
from support.servers import postgres_server
from support.serving import Served


@pytest.fixture(scope="package", params=["sqlite", "postgres"])
def served(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    if request.param == "sqlite":
        with Served(folder) as server:
            yield server
    else:
        with postgres_server() as postgres, Served(folder, db=postgres.url) as server:
            yield server


@pytest.fixture
def thread():
    return str(uuid.uuid4())
