import multiprocessing
import uuid
from functools import partial

import pytest
from support.servers import postgres_server, redis_server

from rotonda.checkpoint import open_saver


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def connect(kind, request, tmp_path):
    """Opens savers, in any process, that all reach one empty database."""
    if kind == "sqlite":
        return partial(open_saver, tmp_path / "runs.db")
    place = {"schema" if kind == "postgres" else "checkpoint_prefix": f"test_{uuid.uuid4().hex}"}
    return partial(open_saver, request.getfixturevalue(kind).url, **place)


@pytest.fixture
def fork():
    """Starts a function in a child process, which has everything imported already."""
    children = []

    def start(work, *arguments):
        children[:] = [child for child in children if child.is_alive()]
        children.append(child := multiprocessing.get_context("fork").Process(target=work, args=arguments))
        child.start()
        return child

    yield start
    for child in children:
        child.kill()
        child.join()


class Diary:
    """Lines that outlive the process that wrote them."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def write(self, line):
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def read(self):
        return self.path.read_text().splitlines()

    def clear(self):
        self.path.write_text("")


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path / "diary")
