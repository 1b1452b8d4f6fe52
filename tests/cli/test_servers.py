"""The commands on the databases that are servers."""

import pytest
from support.servers import postgres_server, redis_server


@pytest.mark.parametrize(
    "start", [lambda: postgres_server("-c", "fsync=off"), redis_server], ids=["postgres", "redis"]
)
def test_a_thread_is_run_viewed_and_forked(rotonda, monkeypatch, start):
    with start() as server:
        monkeypatch.setenv("ROTONDA_DB", server.url)
        assert server.url not in rotonda("run flows:nested --thread t", 3)
        assert rotonda("blame t score --json")[0]["node"] == "work|write"
        rotonda("fork flows:nested t --at 0 --set score=5 --answer ok")
        assert "+ score: 6" in rotonda("diff t", 1)
        assert "work:write" in rotonda("draw --thread t")
        rotonda("replay flows:nested t")
