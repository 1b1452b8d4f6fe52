"""`rotonda retry`, a client of a running server."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

import click

from rotonda._base.clock import iso
from rotonda._base.optional import require
from rotonda.cli._options import Pair, Span, json_option
from rotonda.cli._output import INTERRUPTED, NEGATIVE, Refusal, print_json, say
from rotonda.cli._sources import explained

_POLL_SECONDS = 0.5


@click.command()
@click.option("--url", default="http://127.0.0.1:2024", show_default=True, help="The server.")
@click.option("--graph", "graph_id", metavar="ID", help="Only this graph's threads.")
@click.option("--error", metavar="TEXT", help="Only those whose error has this in its type or message.")
@click.option("--since", type=Span(), help="Only those that failed within this time, such as 2h.")
@click.option("--metadata", type=Pair(), multiple=True, help="Only those with this metadata.")
@click.option("--per-second", type=float, default=5, show_default=True, help="How many to start a second.")
@click.option("--limit", type=int, help="At most this many, oldest first.  [default: 10000]")
@click.option("--dry-run", is_flag=True, help="List them, and start nothing.")
@json_option
def retry(
    url: str, since: float | None, metadata: tuple[tuple[str, Any], ...], as_json: bool, **body: Any
) -> None:
    """Have a server continue its failed threads, and show the progress. Ctrl-C stops the retry.

    The key comes from ROTONDA_API_KEY. The exit code is 1 if a thread failed again or was refused.
    """
    with explained():
        httpx = require("httpx", "remote", "rotonda retry")
    key = os.environ.get("ROTONDA_API_KEY", "").strip()

    def ask(method: str, path: str, json: Any = None) -> Any:
        try:
            headers = {"x-api-key": key} if key else {}
            reply = httpx.request(
                method,
                url.rstrip("/") + path,
                json=json,
                headers=headers,
                timeout=httpx.Timeout(None, connect=5),
            )
            said = reply.json() if reply.content else None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise Refusal(
                f"No Rotonda server answered at {url} ({type(error).__name__}). Check --url."
            ) from None
        if not reply.is_success:
            raise Refusal(f"The server answered {reply.status_code}: {said and said.get('detail')}")
        return said

    body.update(metadata=dict(metadata), updated_after=None if since is None else iso(time.time() - since))
    found = ask("POST", "/retries", body)
    if not as_json:
        _list(found, body["dry_run"])
    if any("run_id" in thread for thread in found["threads"]):
        found["progress"] = _follow(ask, f"/retries/{found['retry_id']}")
    if as_json:
        print_json(found)
    if found.get("progress", {}).get("failed") or any("refused" in thread for thread in found["threads"]):
        raise SystemExit(NEGATIVE)


def _list(found: Any, dry_run: bool) -> None:
    for thread in found["threads"]:
        if dry_run or "refused" in thread:
            say(f"{thread['thread_id']}  {thread['graph_id']}  {thread.get('refused') or thread['error']}")
    count = sum("refused" not in thread for thread in found["threads"])
    more = " More match than the limit." if found["has_more"] else ""
    say(f"{count} {'thread' if count == 1 else 'threads'} {'would' if dry_run else 'will'} be retried.{more}")


def _follow(ask: Callable[[str, str], Any], path: str) -> Any:
    shown = None
    try:
        while True:
            if (progress := ask("GET", path)) != shown:
                say(", ".join(f"{count} {stage}" for stage, count in progress.items() if count), err=True)
            if not ((shown := progress)["waiting"] or progress["running"]):
                return progress
            time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        ask("DELETE", path)
        say("Stopped. The threads that were still waiting stay failed.", err=True)
        raise SystemExit(INTERRUPTED) from None
