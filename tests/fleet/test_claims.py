"""A claim is all that keeps a second worker from work that Temporal offers again."""

import asyncio
from contextlib import closing

from support.servers import forgetful_postgres

from rotonda.fleet._claims import Claims
from rotonda.fleet._tables import TABLES
from rotonda.server import Settings
from rotonda.server._runs import Services


def test_a_claim_outlives_a_crash_of_postgres():
    holders = []

    async def work(claim):
        postgres.restart(crash=True)
        holders.extend(services.query("SELECT worker FROM @fleet_claims", ()))

    with (
        forgetful_postgres() as postgres,
        closing(Services({}, postgres.url, Settings())) as services,
    ):
        services.db.ensure(TABLES)
        claims = Claims(services)
        asyncio.run(claims.holding("run", "run", lambda sql: None, work))
    assert holders == [(claims.worker,)]
