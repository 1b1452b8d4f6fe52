import pytest
from support.graphs import Caller

from rotonda._base import clock as _clock
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, tmp_path):
    with InMemorySaver() if request.param == "memory" else SqliteSaver(tmp_path / "runs.db") as opened:
        yield opened


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def call(request):
    return Caller(request.param)


@pytest.fixture
def wait_hours(monkeypatch):
    return lambda hours: monkeypatch.setattr(_clock, "offset", _clock.offset + hours * 3600)
