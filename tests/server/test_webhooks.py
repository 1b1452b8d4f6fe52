import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from standardwebhooks import Webhook
from support import in_process
from support.serving import Served, receiver, until

from rotonda.graph import StateGraph
from rotonda.server import Settings

KEY = "a-key-for-this-test-only"
SECRETS = {"ROTONDA_WEBHOOK_SECRET": "whsec_c2hhcmVk"}


def test_a_webhook_is_signed_follows_no_redirect_and_outlives_a_kill(tmp_path):
    with receiver(307) as (host, got), Served(tmp_path, "--webhook-host", host, env=SECRETS) as server:
        for url in (server.url, f"ftp://{host}", f"http://{host}@{server.url[7:]}", "/threads"):
            assert server.run("a", "steps", input={}, webhook=url).status_code == 422
        server.run("a", "steps", input={"card": "4111-1111"}, webhook=f"http://{host}/done")
        until(lambda: "The webhook of run" in server.log)
        server.stop()
        server.start()
        until(lambda: len(got) == 2)
    path, headers, body = got[1]
    Webhook(SECRETS["ROTONDA_WEBHOOK_SECRET"]).verify(body, dict(headers))
    assert (path, json.loads(body)["status"], b"4111-1111" in body) == ("/done", "success", False)


@pytest.mark.parametrize("secret", ["whsec_c2hhcmVkIQ==", "whsec_c2hhcmVkIQ", "c2hhcmVkIQ==", "0f" * 24])
def test_a_secret_is_read_as_the_reference_library_reads_it(secret):
    graph = StateGraph(dict).add_node("a", lambda state: state).set_entry_point("a")
    with (
        receiver() as (host, got),
        in_process.serving(graph, webhook_hosts=[host], webhook_secret=secret) as http,
    ):
        in_process.run(http, input={"note": "café"}, webhook=f"http://{host}/")
        [(_, headers, body)] = until(lambda: got)
    assert Webhook(secret).verify(body, dict(headers))["values"] == {"note": "café"}


@pytest.mark.parametrize("secret", ["open sesame", "whsec_", "whsec_abcde"])
def test_a_secret_that_receivers_could_not_read_is_refused(secret):
    with pytest.raises(ValueError, match="Base64"):
        Settings(webhook_secret=secret)


@pytest.mark.parametrize(("heading", "calls_back"), [("With curl", 0), ("With n8n", 2)])
def test_the_manuals_http_calls_work(tmp_path, heading, calls_back):
    page = (Path(__file__).parents[2] / "docs" / "front-ends.md").read_text().split(f"## {heading}")[1]
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    env = {**SECRETS, "ROTONDA_ADMIN_KEY": KEY}
    with receiver() as (host, got), Served(tmp_path, "--webhook-host", host, env=env) as server:
        values = {
            "URL": server.url,
            "KEY": KEY,
            "RESUME_URL": f"http://{host}/webhook-waiting/7",
            "EXECUTION": "7",
        }
        subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script], env={**os.environ, **values}, check=True
        )
        until(lambda: server.post("/threads/count", {"X-Api-Key": KEY}, values={"log": ["pay"]}).json() == 1)
        until(lambda: len(got) == calls_back)
    assert (
        sorted("__interrupt__" in json.loads(body)["values"] for *_, body in got)
        == [False, True][:calls_back]
    )
