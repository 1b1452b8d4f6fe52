import os
import uuid

import pytest
from support.fleets import ENVIRONMENT, cluster
from support.serving import receiver


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    """Two servers and two workers. A test that ends a process starts another."""
    with receiver() as hook, cluster(tmp_path_factory.mktemp("fleet")) as made:
        made.hook = hook
        made.worker(), made.worker()
        for _ in range(2):
            made.server("--webhook-host", hook[0], ROTONDA_WEBHOOK_SECRET="whsec_c2hhcmVk")
        yield made


@pytest.fixture
def server(fleet):
    return fleet.servers[0]


@pytest.fixture
def other_server(fleet):
    return fleet.servers[1]


@pytest.fixture
def thread():
    return str(uuid.uuid4())


@pytest.fixture(autouse=True)
def no_settings_for_another_temporal(monkeypatch):
    for name in os.environ.keys() - ENVIRONMENT.keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
