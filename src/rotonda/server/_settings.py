"""What an operator can decide about a server."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

ROUTE_GROUPS = ("assistants", "threads", "runs", "store", "mcp", "meta", "webhooks")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Every limit and switch of a server.

    `heartbeat_seconds` is how often a silent stream or wait gets a blank, and `poll_seconds` how late a
    timer or cron may fire. Streams of ended runs are kept for up to 2,000 runs and 32 MiB.
    """

    # Who may call
    authenticate: Callable[[Any], Any] | None = None  # request -> Caller or None; may be async
    auth: Any = None  # a `langgraph_sdk.Auth`
    admin_key: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    runners_may_reroute: bool = False  # as admins may, in their own threads

    # The application's own part
    app: Any = None  # Starlette or FastAPI: its routes, middleware and lifespan
    guard_app_routes: bool = False
    auth_first: bool = False  # before the app's middleware
    mount_prefix: str | None = None
    disabled: Sequence[str] = ()  # groups of routes
    passed_headers: Sequence[str] = ()  # patterns of those that nodes get in `configurable`
    withheld_headers: Sequence[str] = ()

    # What is stored and sent
    question_webhook: str | None = field(default=None, repr=False)
    public_url: str | None = None  # for links
    encryption_keys: Sequence[str | bytes] = field(default=(), repr=False)  # the first writes, all read
    webhook_hosts: Sequence[str] = ()
    webhook_secret: str | None = field(default=None, repr=False)
    webhook_retry_seconds: Sequence[float] = (1, 5, 30, 120, 600, 1800, 3600, 7200, 21600, 43200)
    store_index: Mapping[str, Any] | None = None
    store_ttl: Mapping[str, Any] | None = None
    thread_ttl: Mapping[str, Any] | None = None  # default_ttl in minutes, and strategy

    # Limits
    max_body_bytes: int = 10 * 2**20
    max_json_depth: int = 64
    max_queued_runs: int = 10_000
    max_concurrent_runs: int = 1_000
    run_limits: Sequence[str] = ()  # such as "graph:batch=4" and "caller:*=60/min"
    max_run_attempts: int = 20
    stream_buffer_bytes: int = 4 * 2**20

    # Timing
    heartbeat_seconds: float = 5.0
    drain_seconds: float = 25.0
    poll_seconds: float = 0.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, str) and name.endswith(
                ("_hosts", "_origins", "_keys", "_headers", "disabled", "_limits")
            ):
                raise TypeError(f"{name} takes a list, not one string.")
            if type(value) is not bool and isinstance(value, int | float) and not value > 0:
                raise ValueError(f"{name} must be more than 0, not {value!r}.")
        if self.admin_key is not None and len(self.admin_key) < 20:
            raise ValueError("The admin key must have at least 20 characters. Try: openssl rand -hex 24")
        if unknown := [name for name in self.disabled if name not in ROUTE_GROUPS]:
            raise ValueError(f"disabled cannot have {unknown[0]!r}. Choose from {', '.join(ROUTE_GROUPS)}.")
        if self.app is not None and not hasattr(self.app, "user_middleware"):
            raise TypeError(f"The app must be a Starlette or FastAPI app, not a {type(self.app).__name__}.")
        for name in ("question_webhook", "public_url"):
            if (url := getattr(self, name)) is not None and not re.fullmatch(r"https?://[^\s/]\S*", url):
                raise ValueError(f"{name} must be an http:// or https:// URL.")
        if self.question_webhook and not self.public_url:
            raise ValueError(
                "The question webhook links to the inbox, so it needs --public-url, or public_url=."
            )
        if (self.webhook_hosts or self.question_webhook) and not self.webhook_secret:
            raise ValueError(
                "Webhooks are signed, so they need a secret. "
                "Set ROTONDA_WEBHOOK_SECRET, or Settings(webhook_secret=...)."
            )
        if self.webhook_secret:
            signing_key(self.webhook_secret)


def signing_key(secret: str) -> bytes:
    """As Standard Webhooks reads a secret: Base64, with or without its prefix and padding."""
    digits = secret.strip().removeprefix("whsec_").rstrip("=")
    if not re.fullmatch("[A-Za-z0-9+/]+", digits) or len(digits) % 4 == 1:
        raise ValueError(
            "The webhook secret must be Base64, which is how receivers' libraries read it. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return base64.b64decode(digits + "==")
