"""The work that a worker has in hand, and whether it takes more.

It takes none when it is stopping, or while it tries a suspect: work with which workers keep dying. For that it
hands the rest over at their next step, and has the suspect alone until that gets past its own, or time is up.

Work is a suspect once two workers in a row have died in the same step of it. Its time alone is a minute,
which each further death doubles, and it fails after three deaths with nothing beside it.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from rotonda.errors import StorageError
from rotonda.fleet._claims import ASK_AGAIN_SECONDS, Claim, Claims, Position
from rotonda.fleet._workflows import AT_ONCE
from rotonda.runtime import RunControl
from rotonda.server._runs import Services, log, suspects

_POLL_SECONDS = 0.2

Work = Callable[[Claim, RunControl], Awaitable[float | None]]


class Shift:
    def __init__(self, services: Services, claims: Claims) -> None:
        self.claims = claims
        self._services = services
        self._in_hand: set[RunControl] = set()
        self._is_ending = self._has_trial = False

    def end(self) -> None:
        self._is_ending = True
        self._hand_over()

    async def take_on(self, name: str, run_id: str, position: Position, work: Work) -> float | None:
        """What `work` gives, or the seconds until it should be offered again."""

        async def admit(claim: Claim) -> float | None:
            is_suspect = await self._is_suspect(claim, position)
            if self._is_ending or self._has_trial:
                return AT_ONCE if self._is_ending else ASK_AGAIN_SECONDS
            if is_suspect:
                self._hand_over()
            self._in_hand.add(control := RunControl())
            try:
                if is_suspect:
                    return await self._try(claim, position, lambda: work(claim, control))
                return await work(claim, control)
            finally:
                self._in_hand.remove(control)

        return await self.claims.holding(name, run_id, position, admit)

    def _hand_over(self) -> None:
        for control in self._in_hand:
            control.request_drain()

    async def _is_suspect(self, claim: Claim, position: Position) -> bool:
        if not (suspects.is_suspect(claim) and time.time() < claim.trial_ends):
            return False
        with suppress(StorageError):
            return await self._services.read(position) == claim.head
        return True

    async def _try(
        self, claim: Claim, position: Position, work: Callable[[], Awaitable[float | None]]
    ) -> float | None:
        log.warning(
            "%d workers in a row died with %s, so this one runs it alone.", claim.in_a_row, claim.name
        )
        self._has_trial, watching = True, None

        async def watch() -> None:
            while await self._is_suspect(claim, position):
                await asyncio.sleep(_POLL_SECONDS)
            claim.is_alone = False
            await self.claims.save(claim)
            self._has_trial = False

        try:
            while len(self._in_hand) > 1 and time.time() < claim.trial_ends:
                await asyncio.sleep(_POLL_SECONDS)
            claim.is_alone = len(self._in_hand) == 1
            await self.claims.save(claim)
            watching = asyncio.create_task(watch())
            return await work()
        finally:
            if not watching or watching.cancel():  # or the trial is over, and the next may have begun
                self._has_trial = False
