import asyncio

import pytest

from rotonda.errors import StorageError
from rotonda.server import create_app
from rotonda.server._problems import Refusal


@pytest.fixture
def services(tmp_path):
    services = create_app(db=tmp_path / "runs.db").state.services
    services.db.transact(lambda sql: sql("CREATE TABLE numbers (n)", ()))
    yield services
    services.close()


def write_together(services, *numbers, table="numbers"):
    def add(number):
        def work(sql):
            sql(f"INSERT INTO {table} VALUES (?)", [number])
            if number < 0:
                raise Refusal(409, "negative")
            return number

        return services.write(work)

    async def add_all():
        return await asyncio.gather(*map(add, numbers), return_exceptions=True)

    return [each if isinstance(each, int) else type(each) for each in asyncio.run(add_all())]


def test_writes_that_come_together_share_a_commit(services):
    statements = []
    services.db.connection().set_trace_callback(statements.append)
    assert write_together(services, *range(50)) == [*range(50)]
    assert statements.count("COMMIT") == 2  # the first does not wait for company


def test_a_refused_write_leaves_nothing_and_the_others_are_stored_once(services):
    assert write_together(services, 1, -2, 3) == [1, Refusal, 3]
    assert write_together(services, -4) == [Refusal]
    assert services.db.query("SELECT n FROM numbers") == [(1,), (3,)]


def test_a_failure_of_the_database_reaches_every_write_and_later_ones_go_through(services):
    assert write_together(services, 1, 2, table="missing") == [StorageError] * 2
    assert write_together(services, 3) == [3]
