import time

import pytest
from redis import Redis, RedisCluster
from support.servers import free_port, pgbouncer_server, redis_server

from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.conformance import BackendTests
from rotonda.checkpoint.postgres import PostgresSaver
from rotonda.checkpoint.redis import RedisSaver


class TestEveryBackend(BackendTests):
    @pytest.fixture
    def backend(self, saver):
        return ledger_of(saver).backend


@pytest.fixture(scope="module")
def pooler(postgres):
    with pgbouncer_server(postgres) as server:
        yield server


class TestPostgresBehindATransactionPooler(BackendTests):
    @pytest.fixture
    def backend(self, pooler, unique):
        with PostgresSaver(pooler.url, schema=unique) as saver:
            yield ledger_of(saver).backend


@pytest.fixture(scope="module")
def cluster():
    """One node is enough: it refuses a script whose keys lie in different slots."""
    options = [
        "--cluster-enabled",
        "yes",
        "--cluster-announce-ip",
        "127.0.0.1",
        "--cluster-port",
        str(free_port()),
    ]
    with redis_server(*options) as server, Redis.from_url(server.url) as node:
        node.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        while node.execute_command("CLUSTER INFO")["cluster_state"] != "ok":
            time.sleep(0.05)
        with RedisCluster.from_url(server.url) as client:
            yield client


class TestRedisCluster(BackendTests):
    @pytest.fixture
    def backend(self, cluster, unique):
        return ledger_of(RedisSaver(redis_client=cluster, checkpoint_prefix=unique)).backend
