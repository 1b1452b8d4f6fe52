import base64
import hmac
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.serving import Served, receiver, until

KEY = "a-key-for-this-test-only"
SECRETS = {"ROTONDA_WEBHOOK_SECRET": "shared"}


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
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(b"shared", signed, "sha256")).decode()
    )
    assert (path, json.loads(body)["status"], b"4111-1111" in body) == ("/done", "success", False)


@pytest.mark.parametrize(("heading", "calls_back"), [("With curl", 0), ("With n8n", 2)])
def test_the_manuals_http_calls_work(tmp_path, heading, calls_back):
    page = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text().split(f"## {heading}")[1]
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
