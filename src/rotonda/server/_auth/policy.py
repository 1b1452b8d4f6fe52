"""The one decision behind every route: a caller's role says what they may do, and an `Auth`'s handlers to what."""

from __future__ import annotations

import inspect
import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rotonda.server._auth import filters
from rotonda.server._auth.access import Action, Caller, Reach, Resource, reach_of_role
from rotonda.server._auth.users import user_of
from rotonda.server._problems import Refusal
from rotonda.server._settings import Settings

_log = logging.getLogger("rotonda.server")


@dataclass(frozen=True)
class Context:
    """A handler's `ctx`."""

    user: Any
    permissions: list[str]
    resource: str
    action: str


class Policy:
    def __init__(self, settings: Settings, dialect: str) -> None:
        self._settings = settings
        self._dialect = dialect

    def at_most(self, caller: Caller, resource: Resource, action: Action) -> Reach:
        """Before the handlers are asked, their users reach nothing."""
        reach = reach_of_role(caller, resource, action, self._settings.runners_may_reroute)
        return reach if caller.user is None else replace(reach, filter=filters.NOTHING)

    async def reach(self, caller: Caller, resource: Resource, action: Action, value: dict[str, Any]) -> Reach:
        """A handler may change `value`."""
        reach = reach_of_role(caller, resource, action, self._settings.runners_may_reroute)
        if caller.user is None or resource == "server":
            return reach
        if resource == "approvals":  # handlers know them as parts of threads
            resource, action = "threads", "create_run" if action == "answer" else action
            value["approvals"] = True
        if (handler := self._handler(resource, action)) is None:
            return reach
        name = f"{resource}.{action}"
        with as_refusal(403, f"The handler for {name}"):
            context = Context(user_of(caller), [*caller.permissions], resource, action)
            verdict = handler(ctx=context, value=value)
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        if verdict is False:
            raise Refusal(403, f"You may not do this ({name}).")
        if verdict is None or verdict is True or verdict == {} or resource == "store":
            return reach
        try:
            return replace(reach, filter=filters.compiled(verdict, self._dialect))
        except filters.FilterError as error:
            _log.error("The handler for %s gave a bad filter: %s.", name, error)
            raise Refusal(403, f"The handler for {name} gave a bad filter: {error}.") from None

    def _handler(self, resource: str, action: str) -> Callable[..., Any] | None:
        """The most specific one. An `Auth` has no public way to list them."""
        auth = self._settings.auth
        keys = ((resource, action), (resource, "*"), ("*", action), ("*", "*"))
        found = next(filter(None, map(auth._handlers.get, keys)), auth._global_handlers)
        return found[-1] if found else None


@contextmanager
def as_refusal(status: int, who: str) -> Iterator[None]:
    """Whatever goes wrong in an application's check, the request is refused."""
    try:
        yield
    except Refusal:
        raise
    except AssertionError as error:
        raise Refusal(status, str(error) or f"{who} refused this request.") from None
    except Exception as error:
        if type(error).__name__ == "HTTPException":  # the SDK's, Starlette's or FastAPI's
            said: Any = error
            refusal = Refusal(said.status_code, said.detail)
            refusal.headers.update(said.headers or {})
            raise refusal from None
        frames = "".join(traceback.format_tb(error.__traceback__))  # its message may quote a token
        _log.error("%s failed with %s:\n%s", who, type(error).__name__, frames)
        raise Refusal(
            status, f"{who} failed with {type(error).__name__}. The server's log says where."
        ) from None
