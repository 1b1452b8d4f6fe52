"""Calling back when a run ends: from a stored outbox, to allowed hosts only, signed."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import hmac
import json
import time

import httpx

from rotonda.server._data import jsonify
from rotonda.server._data.schema import Delivery, Run, outbox
from rotonda.server._data.table import Where
from rotonda.server._problems import Refusal
from rotonda.server._runs import views
from rotonda.server._runs.services import Services, log
from rotonda.server._settings import Settings, signing_key

_TIMEOUT_SECONDS = 10.0
_AT_ONCE = 64


def check_url(settings: Settings, url: str) -> None:
    """An allowed host is `name`, for the usual ports, or `name:port`."""
    if "webhooks" in settings.disabled:
        raise Refusal(422, "This server has turned the webhooks of runs off.")
    try:
        target = httpx.URL(url)  # the parser that will send it, so that both see the same host
        host = target.netloc.decode()
    except (httpx.InvalidURL, ValueError):
        raise Refusal(422, "The webhook is not a URL.") from None
    if target.scheme not in ("http", "https") or target.userinfo:
        raise Refusal(422, "A webhook is an http:// or https:// URL with no user name in it.")
    if host not in (allowed.lower() for allowed in settings.webhook_hosts):
        raise Refusal(
            422, f"Webhooks may not go to {host!r}. The server's operator allows it with --webhook-host."
        )


def delivery_for(services: Services, run: Run, result: bytes | None) -> Delivery | None:
    if not (services.settings.webhook_hosts or services.relays_webhooks):
        return None
    view = views.run(run, services.vault)
    if not (url := view["kwargs"].get("webhook")):
        return None
    values = json.loads(result) if result and run.status == "success" else None
    body = {**view, "values": values, "run_ended_at": view["updated_at"]}
    text = jsonify.encode(body, services.graphs.secret_keys).decode()
    message = services.vault.close("", {"url": url, "body": text})
    return Delivery(run.run_id, run.thread_id, message, run.updated_at)


def signed_headers(key: bytes, message_id: str, body: str) -> dict[str, str]:
    """As the Standard Webhooks specification has them."""
    now = str(int(time.time()))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{now}.{body}".encode(), hashlib.sha256))
    return {
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{signature.decode()}",
    }


class Courier:
    """Several servers may share one outbox: each claims a delivery by moving its time on."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._client = httpx.AsyncClient(follow_redirects=False, timeout=None)
        self._sending: set[asyncio.Task[None]] = set()

    async def deliver_due(self) -> None:
        now, room = time.time(), _AT_ONCE - len(self._sending)
        for delivery in await self._services.read(
            outbox.select, Where().add("due_at <= ?", now), "due_at", room
        ):
            self._send_soon(delivery)

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait(self._sending, timeout=2)
        for task in self._sending:
            task.cancel()
        await self._client.aclose()

    def _send_soon(self, delivery: Delivery) -> None:
        task = asyncio.create_task(self._deliver(delivery))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)

    async def _deliver(self, delivery: Delivery) -> None:
        services, this = self._services, Where(run_id=delivery.run_id)
        unclaimed = Where(run_id=delivery.run_id, attempts=delivery.attempts)
        claim = {"attempts": delivery.attempts + 1, "due_at": time.time() + _TIMEOUT_SECONDS * 1.5}
        if not await services.write(lambda sql: outbox.change(sql, unclaimed, **claim), synced=False):
            return
        try:
            await asyncio.wait_for(self._post(delivery), _TIMEOUT_SECONDS)
            outcome, pauses = "delivered", []
        except Exception as error:
            pauses = [*services.settings.webhook_retry_seconds[delivery.attempts :]]
            outcome = "failed" if pauses else "abandoned"
            log.warning("The webhook of run or question %s %s: %r", delivery.run_id, outcome, error)
        services.metrics.webhooks.labels(outcome).inc()
        if pauses:
            await services.write(lambda sql: outbox.change(sql, this, due_at=time.time() + pauses[0]))
        else:
            await services.write(lambda sql: outbox.delete(sql, this))

    async def _post(self, delivery: Delivery) -> None:
        settings, message = self._services.settings, self._services.vault.open("", delivery.request)
        if message["url"] != settings.question_webhook:
            check_url(settings, message["url"])  # the list may have changed since
        headers = signed_headers(signing_key(settings.webhook_secret or ""), delivery.run_id, message["body"])
        headers["content-type"] = "application/json"
        async with self._client.stream(
            "POST", message["url"], content=message["body"], headers=headers
        ) as reply:
            if not reply.is_success:
                raise RuntimeError(f"The receiver answered {reply.status_code}.")
