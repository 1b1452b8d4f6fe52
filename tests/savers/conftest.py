import uuid
from contextlib import ExitStack

import pytest
from support.servers import postgres_server, redis_server

from rotonda.checkpoint import open_saver
from rotonda.checkpoint._backends.memory import MemoryBackend
from rotonda.checkpoint.base import BaseCheckpointSaver


@pytest.fixture(scope="session")
def postgres():
    with postgres_server("-c", "fsync=off") as server:  # matters only in a power cut
        yield server


@pytest.fixture(scope="session")
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture
def unique():
    return f"test_{uuid.uuid4().hex}"


@pytest.fixture(params=["memory", "sqlite", "postgres", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def reopen(kind, request, tmp_path, unique):
    """Makes savers that all reach one empty database."""
    memory = MemoryBackend()

    def make(**options):
        if kind == "memory":
            return BaseCheckpointSaver(backend=memory, **options)
        if kind == "sqlite":
            return open_saver(tmp_path / "runs.db", **options)
        place = {"schema" if kind == "postgres" else "checkpoint_prefix": unique}
        return open_saver(request.getfixturevalue(kind).url, **place, **options)

    with ExitStack() as savers:
        yield lambda **options: savers.enter_context(make(**options))


@pytest.fixture
def saver(reopen):
    return reopen()
