"""Running the app under uvicorn."""

from __future__ import annotations

import asyncio
import ctypes
import errno
import gc
import logging
import os
import platform
import socket
from typing import TYPE_CHECKING

from fastapi import FastAPI

from rotonda._base.optional import require
from rotonda.server._data.schema import keys
from rotonda.server._data.table import Where
from rotonda.server._http.callers import is_loopback
from rotonda.server._runs.services import Services

if TYPE_CHECKING:
    import uvicorn
else:
    uvicorn = require("uvicorn", "server", "rotonda serve")

_M_ARENA_MAX = -8  # from malloc.h


def check_address(services: Services, host: str) -> None:
    settings = services.settings
    if is_loopback(host) or settings.admin_key or settings.authenticate or settings.auth:
        return
    if not keys.count(services.query, Where().add("revoked_at IS NULL")):
        raise ValueError(
            f"Listening on {host} would let others in, and there are no keys. Make one with "
            "`rotonda keys create NAME --role admin`, or set ROTONDA_ADMIN_KEY, or give --auth."
        )


def check_port(host: str, port: int) -> None:
    """uvicorn binds only after start-up, by when runs would have been taken up, only to be cut off."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ValueError(
                f"Port {port} is in use. Stop what listens there, or give another --port."
            ) from None


def listen(app: FastAPI, host: str, port: int, *, access_log: bool = False) -> None:
    """Until SIGTERM or Ctrl-C."""

    class DrainingServer(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await app.state.life.start()  # here, so that a refusal to start reaches the caller
            await super().startup(sockets)
            gc.freeze()  # or every full collection would walk all that was imported

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Runs drain first: uvicorn would wait for their streams, which wait for them.
            await app.state.life.stop()
            await super().shutdown(sockets)
            if cut_off := self.server_state.tasks:  # they have yet to send their 503
                await asyncio.wait(cut_off, timeout=1)
            await app.state.life.end_application()
            app.state.services.close()

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("rotonda.server", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        lifespan="off",  # the server above starts and ends it, in one task
        log_config=None,
        access_log=access_log,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so that none is closed under them
        timeout_graceful_shutdown=3,
    )
    _tune_memory()
    DrainingServer(config).run()


def _tune_memory() -> None:
    # At the default of 700, the collector walks the objects of the runs in flight again and again.
    gc.set_threshold(10_000)
    # glibc gives threads heaps of their own. SQLite's cache moves among them, and leaves each one larger.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
