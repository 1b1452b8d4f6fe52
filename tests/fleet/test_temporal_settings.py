import asyncio
import signal

import httpx
import psycopg
from support.servers import free_port
from support.tls_proxy import certify, tls_proxy

from rotonda.fleet import Fleet


def test_mutual_tls_an_api_key_a_namespace_and_metrics(fleet, tmp_path, monkeypatch):
    """The worker has Temporal's variables, and the client its config file."""
    proxys, (certificate, key) = certify(tmp_path, "temporal.test"), certify(tmp_path, "fleet.test")
    variables = {
        "TEMPORAL_NAMESPACE": "other",
        "TEMPORAL_API_KEY": "the worker's",
        "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": proxys[0],
    }
    identity = {"TEMPORAL_TLS_CLIENT_CERT_PATH": certificate, "TEMPORAL_TLS_CLIENT_KEY_PATH": key}
    (tmp_path / "temporal.toml").write_text(
        f"""
        [profile.default]
        namespace = "other"
        api_key = "the client's"
        [profile.default.tls]
        server_name = "temporal.test"
        server_ca_cert_path = '{proxys[0]}'
        client_cert_path = '{certificate}'
        client_key_path = '{key}'
        """
    )
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    with psycopg.connect(fleet.db, autocommit=True) as connection:
        connection.execute("CREATE DATABASE other")
    db, metrics = fleet.db.removesuffix("postgres") + "other", f"127.0.0.1:{free_port()}"

    async def main():
        async with tls_proxy(fleet.temporal.port, proxys, certificate) as (address, requests):
            flags = "--temporal", address, "--db", db
            stranger = fleet.worker(*flags, **variables)
            worker = fleet.worker(*flags, "--metrics", metrics, **variables, **identity)
            await asyncio.to_thread(worker.ready)
            async with Fleet(temporal=address, db=db) as client:
                run_id = await client.submit("steps", {}, thread_id="over-tls")
                assert (await client.result(run_id))["log"] == ["check", "gated", "pay"]
            assert "temporal_worker_task_slots_available" in httpx.get(f"http://{metrics}/metrics").text
            assert await asyncio.to_thread(worker.stop, signal.SIGTERM) == 0
            assert await asyncio.to_thread(stranger.process.wait, 30) == 2
            assert "TEMPORAL_* variables" in stranger.log and "Traceback" not in stranger.log
        return run_id, {request.get("authorization") for request in requests}

    run_id, keys = asyncio.run(main())
    assert keys == {"Bearer the worker's", "Bearer the client's"}
    fleet.ask_temporal(
        lambda client: client.get_workflow_handle(f"rotonda/run/{run_id}").describe(), namespace="other"
    )
