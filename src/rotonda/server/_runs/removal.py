"""Deleting a thread, or its past."""

from __future__ import annotations

from rotonda.server._data import threads
from rotonda.server._data.schema import runs, thread_entries
from rotonda.server._data.table import Where
from rotonda.server._runs import accepting
from rotonda.server._runs.services import Services


async def remove_thread(services: Services, thread_id: str) -> None:
    """Its runs are cancelled first."""
    for run in await accepting.cancel(services, Where(thread_id=thread_id), "interrupt"):
        await services.dispatcher.wait(run)
    await erase_thread(services, thread_id)
    await services.dispatcher.thread_changed(thread_id)


async def erase_thread(services: Services, thread_id: str) -> None:
    if await services.read(runs.count, Where(thread_id=thread_id, temporary=True)):
        await erase_temporary_thread(services, thread_id)
    else:
        await services.call(services.saver.delete_thread, thread_id)
        services.vault.keep_only(thread_id)


async def erase_temporary_thread(services: Services, thread_id: str) -> None:
    """Its run's result, events and webhook are still to be delivered, so they stay."""
    await services.call(services.ledger.delete, thread_id)
    await services.write(lambda sql: threads.forget_temporary(sql, thread_id), synced=False)
    services.vault.keep_only(thread_id)


async def prune_thread(services: Services, thread_id: str, strategy: str | None) -> None:
    if strategy != "keep_latest":
        await erase_thread(services, thread_id)
        return
    await services.call(lambda: services.saver.prune([thread_id], strategy="keep_latest"))
    await services.write(lambda sql: thread_entries.change(sql, Where(thread_id=thread_id), expires_at=None))
