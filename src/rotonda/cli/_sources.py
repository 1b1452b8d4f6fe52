"""The database and the graph that a command works on."""

from __future__ import annotations

import os
import shlex
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rotonda.cli._options import DEFAULT_DB
from rotonda.cli._output import Refusal, say
from rotonda.errors import (
    DecryptionError,
    MissingExtraError,
    NotInHistoryError,
    StorageError,
    ThreadBusyError,
)

if TYPE_CHECKING:
    from rotonda.checkpoint.base import BaseCheckpointSaver, Thread
    from rotonda.types import Interrupt

    Saver = BaseCheckpointSaver[Any]


@contextmanager
def explained(*kinds: type[Exception]) -> Iterator[None]:
    """For these errors a message serves better than a traceback."""
    kinds += (MissingExtraError, NotInHistoryError, StorageError, ThreadBusyError)
    try:
        yield
    except kinds as error:
        hint = " For a command, set ROTONDA_ENCRYPTION_KEY." if isinstance(error, DecryptionError) else ""
        raise Refusal(f"{error}{hint}") from None


@contextmanager
def open_database(
    db: str | None, schema: str | None, *, write: bool = False, create: bool = False, serde: Any = None
) -> Iterator[Saver]:
    """Read-only unless asked, and never a new database unless asked."""
    from rotonda.checkpoint import open_saver

    location = db or DEFAULT_DB
    if schema and not location.startswith("postgres"):
        raise Refusal("--schema is for a postgresql:// database.")
    is_new = "://" not in location and not location.startswith((":memory:", "file:"))
    is_new = is_new and not os.path.exists(os.path.expanduser(location))
    if is_new and not create:
        remedy = "Check the path." if db else "Name one with --db, or in ROTONDA_DB."
        raise Refusal(f"There is no database {location!r}. {remedy}")
    with explained(ValueError):
        options = {"serde": encrypting(serde), **({"schema": schema} if schema else {})}
        if not create:
            with open_saver(location, read_only=True, **options) as saver:
                _refuse_if_not_ours(saver)
        saver = open_saver(location, read_only=not (write or create), **options)
    with explained(), saver:
        if is_new:
            saver.setup()
            say(f"Created {location}.", "dim", err=True)
        yield saver


def _refuse_if_not_ours(saver: Saver) -> None:
    from rotonda.checkpoint._face import ledger_of

    database = getattr(ledger_of(saver).backend, "database", None)  # Redis has no tables to look for
    if database and not database.has_table("rotonda_formats"):
        remedy = "Check the path; if it is LangGraph's, bring it over with `rotonda import`."
        raise Refusal(f"{database.name} has no tables of Rotonda's. {remedy}")


def encrypting(serde: Any = None) -> Any:
    """`serde` under the environment's keys, if there are any. Any user of the machine could see a flag."""
    given = [
        *os.environ.get("ROTONDA_ENCRYPTION_KEY", "").split(","),
        os.environ.get("LANGGRAPH_AES_KEY", ""),
    ]
    if not any(given):
        return serde
    from rotonda.checkpoint.serde.encrypted import EncryptedSerializer

    if isinstance(serde, EncryptedSerializer):
        return serde
    return EncryptedSerializer.from_keys(*filter(None, given), serde=serde)


def known(name: str, names: Collection[str], lack: str) -> str:
    """`name`, if it is one of `names`. `lack` begins the refusal, as in "The graph has no node"."""
    from rotonda._base.diagnostics import did_you_mean, listed

    if name not in names:
        raise Refusal(f"{lack} {name!r}.{did_you_mean(name, names)} It has {listed(names)}.")
    return name


def existing(saver: Saver, thread_id: str) -> Thread:
    if (thread := saver.thread(thread_id)) is None:
        from rotonda._base.diagnostics import did_you_mean

        recent = [each.thread_id for each in saver.threads(newest_first=True, limit=200)]
        hint = did_you_mean(thread_id, recent) or " `rotonda threads` lists them."
        raise Refusal(f"There is no thread {thread_id!r}.{hint}")
    return thread


def questions_of(thread: Thread) -> list[Interrupt]:
    return [pause for pause in thread.interrupts if not pause.is_timer]


def _parts(target: str) -> tuple[str, str]:
    """The id before `=`, if there is one, and where the graph is."""
    graph_id, _, source = target.rpartition("=")
    return graph_id, source if ":" in source else f"{source}:graph"


def given_id(target: str) -> str:
    return _parts(target)[0]


def names_of(graph: Any, target: str) -> list[str]:
    """What its threads are stored under: its own name, and the id that `rotonda serve` gives this target."""
    graph_id, source = _parts(target)
    return [graph_id] if graph_id else [*dict.fromkeys([graph.stored_name, source.rpartition(":")[2]])]


def may_own(graph: Any, target: str, stored_name: str | None) -> bool:
    """A graph with no name stores its threads under another each time that its code changes."""
    from rotonda.graph._face import is_unnamed

    return stored_name in names_of(graph, target) or (not graph.is_named and is_unnamed(stored_name))


def with_id(target: str, graph_id: str) -> str:
    """The target as one would type it to mean the threads of `graph_id`."""
    return shlex.quote(f"{graph_id}={target.rpartition('=')[2]}")


def load(target: str, passing: tuple[type[Exception], ...] = ()) -> Any:
    """The graph or builder at `[id=]module:name` or `[id=]file.py:name`. A function there is called to make it."""
    from rotonda import compat
    from rotonda._base.targets import TargetError, load_object

    with redirect_stdout(sys.stderr):
        try:
            if "langgraph" not in sys.modules:
                compat.install()
            found = load_object(_parts(target)[1], Path.cwd())
            if callable(found) and not _is_graph(found):
                found = found()
        except Exception as error:
            if isinstance(error, passing):
                raise
            why = f" {error}" if isinstance(error, TargetError) else f"\n{user_traceback(error)}"
            raise Refusal(f"Cannot load the graph {target!r}.{why}") from None
    if not _is_graph(found):
        raise Refusal(
            f"{target} is a {type(found).__name__}, and not a graph, a StateGraph or a function that makes one."
        )
    return found


def _is_graph(value: Any) -> bool:
    return not isinstance(value, type) and (hasattr(value, "plan") or hasattr(value, "add_node"))


def load_graph(target: str) -> Any:
    graph = load(target)
    with explained(ValueError):
        graph = graph if hasattr(graph, "plan") else graph.compile()
    return graph.copy({"name": graph_id}) if (graph_id := given_id(target)) else graph


@contextmanager
def graph_with_saver(target: str, db: str | None, schema: str | None, **access: bool) -> Iterator[Any]:
    """The graph on the database that was named, or else on its own, or else on the default one."""
    from rotonda.checkpoint._face import ledger_of

    graph = load_graph(target)
    own = None if isinstance(graph.checkpointer, bool) else graph.checkpointer
    if own and not (db or schema) and ledger_of(own).blocking:
        with explained():
            yield graph
        return
    with open_database(db, schema, serde=own and own.serde, **access) as saver:
        yield graph.copy({"checkpointer": saver})


def user_traceback(error: BaseException) -> str:
    """Without the frames of Rotonda, asyncio and the import system."""
    import asyncio
    import importlib

    import rotonda

    ours = (
        "<frozen",
        *(os.path.dirname(str(each.__file__)) + os.sep for each in (rotonda, asyncio, importlib)),
    )
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    text = "".join(report.format()).rstrip()
    notes = [note for note in getattr(error, "__notes__", ()) if note not in text]  # Python 3.10 omits them
    return "\n".join([text, *notes])
