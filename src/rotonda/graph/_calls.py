"""From the arguments of `invoke` or `stream` to a run, and from that run to what the caller gets."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from typing_extensions import TypedDict

from rotonda._base.context import CURRENT_TASK
from rotonda._base.diagnostics import did_you_mean, listed, warn
from rotonda._base.optional import is_model_class
from rotonda._langchain import observe
from rotonda._secrets import mask
from rotonda.constants import INTERRUPT
from rotonda.engine._jobs import Job
from rotonda.engine._meter import install as install_meter
from rotonda.engine._nesting import nest
from rotonda.engine._observer import FOR_EVERY_RUN
from rotonda.engine._opening import begin
from rotonda.engine._run import Run
from rotonda.engine._state import View
from rotonda.engine._steps import execute
from rotonda.engine._streams import LIVE_MODES, Namespace, Outbox, Sink, Streamer
from rotonda.graph import _config
from rotonda.runtime import RunControl
from rotonda.types import All, Durability, GraphOutput, StreamMode

if TYPE_CHECKING:
    from rotonda.graph._compiled import CompiledGraph
    from rotonda.usage._face import Budgets

    Graph = CompiledGraph[Any, Any, Any, Any]

Modes = StreamMode | Sequence[StreamMode]
Version = Literal["v1", "v2"]


class Options(TypedDict, total=False):
    """The keyword arguments that `invoke` and `stream` share."""

    context: Any
    print_mode: Modes
    output_keys: str | Sequence[str] | None
    interrupt_before: All | Sequence[str] | None
    interrupt_after: All | Sequence[str] | None
    durability: Durability | None
    control: RunControl | None
    debug: bool | None
    subgraphs: bool
    idempotency_key: str | None
    busy_timeout: float | None
    budget: Budgets | None
    answered_by: str | None


def prepare(graph: Graph, config: Any, is_async: bool, output: View, options: Options) -> Run:
    merged, caller = _config.for_run(graph.config, config)
    run = Run(graph, merged, caller, is_async)
    run.output = output
    if caller:
        nest(run, caller)
    if options:
        _apply(graph, run, **options)
    if (budget := options.get("budget")) is not None or (budget := graph.budget) is not None:
        from rotonda.usage._face import Guard

        run.observers = [*run.observers, Guard(run, budget)]
    elif run.saver or CURRENT_TASK.get() or caller:
        install_meter(run)
    if graph.debug or options.get("debug") or options.get("print_mode"):
        is_debugging = graph.debug if options.get("debug") is None else options["debug"]
        modes = _checked_modes(options.get("print_mode") or ()) | (
            {"values", "updates"} if is_debugging else set()
        )
        run.observers = [
            *run.observers,
            Streamer(run, modes, partial(_print, run), options.get("subgraphs", False)),
        ]
    return run


def job_of(run: Run, input: Any, modes: Collection[str] = ()) -> Job[None]:
    meter = run.meter
    is_watched = "messages" in modes or "tools" in modes or (meter and meter.limits_usage)
    if run.langchain_config or run.config.get("callbacks") or is_watched:
        observe(run, input)
    if FOR_EVERY_RUN:
        run.observers = [*run.observers, *(make(input) for make in [*FOR_EVERY_RUN.values()])]
    run.attempt_observers = (meter, *run.observers) if meter else run.observers
    opening = begin(run, input)
    for observer in run.observers:
        opening = observer.around_opening(run, opening)
    job = execute(run, opening)
    for observer in run.observers:
        job = observer.around_run(run, job)
    return job


def _apply(
    graph: Graph,
    run: Run,
    *,
    context: Any = None,
    output_keys: str | Sequence[str] | None = None,
    interrupt_before: All | Sequence[str] | None = None,
    interrupt_after: All | Sequence[str] | None = None,
    durability: Durability | None = None,
    control: RunControl | None = None,
    idempotency_key: str | None = None,
    busy_timeout: float | None = None,
    answered_by: str | None = None,
    _lease_owner: str | None = None,  # a fleet's run, whose later attempts take its lease at once
    _answered_at: float
    | None = None,  # when a server accepted the answer, which is what a deadline is held to
    checkpoint_during: bool | None = None,
    **others: Any,
) -> None:
    if unknown := [name for name in others if name not in Options.__annotations__]:
        hint = did_you_mean(unknown[0], Options.__annotations__)
        warn(f"A graph takes no argument {unknown[0]!r}, so it is ignored.{hint}")
    if context is not None:
        schema = graph.context_schema
        is_record = isinstance(schema, type) and (is_dataclass(schema) or is_model_class(schema))
        run.user_context = schema(**context) if is_record and isinstance(context, dict) else context
    if output_keys is not None:
        keys = [output_keys] if isinstance(output_keys, str) else output_keys
        _check_known("output_keys", keys, run.plan.keys.writable)
        run.output = View(dict.fromkeys(keys), bare=isinstance(output_keys, str))
    if interrupt_before:
        run.break_before = _breakpoints(run, interrupt_before)
    if interrupt_after:
        run.break_after = _breakpoints(run, interrupt_after)
    if checkpoint_during is not None and durability is None:
        durability = "sync" if checkpoint_during else "exit"
    if durability is not None:
        _check_known("durability", [durability], get_args(Durability))
        run.durability = durability
    if idempotency_key is not None and (not run.saver or run.parent):
        raise ValueError(
            "idempotency_key= is remembered with a thread, so it needs the outermost graph, with a checkpointer."
        )
    run.answered_by, run.lease_owner = answered_by, _lease_owner
    run.answered_at = _answered_at
    run.control = control or run.control
    if busy_timeout is not None and not busy_timeout >= 0:
        raise ValueError(f"busy_timeout must be 0 or more seconds, not {busy_timeout!r}.")
    run.idempotency_key = None if idempotency_key is None else str(idempotency_key)
    run.busy_timeout = busy_timeout


def _breakpoints(run: Run, given: All | Sequence[str]) -> Collection[str]:
    if given != "*":
        given = [given] if isinstance(given, str) else given
        _check_known("A breakpoint", given, run.plan.nodes)
    return given


def _check_known(what: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise ValueError(
                f"{what} cannot be {name!r}.{did_you_mean(name, known)} Choose from {listed(known)}."
            )


def _checked_modes(modes: Modes) -> set[str]:
    named: set[str] = {modes} if isinstance(modes, str) else {*modes}
    _check_known("A stream mode", named, get_args(StreamMode))
    return named


def _print(run: Run, namespace: Namespace, mode: str, data: Any) -> None:
    print(
        f"[{mode}]" + (f"[graph={namespace}]" if namespace else ""), repr(mask(data, run.graph.secret_keys))
    )


def result_of(run: Run, version: Version) -> Any:
    value = None if run.shown is None else run.output.plain(run.shown)
    if version != "v1":
        return GraphOutput(_typed(run.output, value), tuple(run.pauses or ()))
    if not run.pauses:
        return value
    return {**(value if isinstance(value, dict) else {}), INTERRUPT: list(run.pauses)}


def _typed(view: View, value: Any) -> Any:
    return view.model(**value) if view.model and isinstance(value, dict) else value


def open_stream(
    graph: Graph,
    input: Any,
    config: Any,
    is_async: bool,
    stream_mode: Modes | None,
    version: Version,
    options: Options,
) -> tuple[Job[None], Outbox]:
    run = prepare(graph, config, is_async, graph.plan.state, options)
    if stream_mode is None:
        stream_mode = "values" if run.parent else graph.stream_mode
    modes, subgraphs = _checked_modes(stream_mode), options.get("subgraphs", False)
    _check_known("version", [version], get_args(Version))
    outbox = run.outbox = Outbox()
    run.live = subgraphs or run.plan.has_child_tasks or not LIVE_MODES.isdisjoint(modes)
    sink = (
        _parts(run, outbox) if version == "v2" else _tuples(outbox, isinstance(stream_mode, str), subgraphs)
    )
    run.observers = [*run.observers, Streamer(run, modes, sink, subgraphs)]
    return job_of(run, input, modes), outbox


def _tuples(outbox: Outbox, one_mode: bool, subgraphs: bool) -> Sink:
    put = outbox.put
    if subgraphs:
        return lambda namespace, mode, data: put((namespace, data) if one_mode else (namespace, mode, data))
    return lambda namespace, mode, data: put(data if one_mode else (mode, data))


def _parts(run: Run, outbox: Outbox) -> Sink:
    own = tuple(run.namespace.split("|")) if run.namespace else ()

    def sink(namespace: Namespace, mode: str, data: Any) -> None:
        part = {"type": mode, "ns": namespace, "data": data}
        if mode == "values":
            part["interrupts"] = (
                data.pop(INTERRUPT, ()) if isinstance(data, dict) and INTERRUPT in data else ()
            )
            part["data"] = _typed(run.output, data) if namespace == own else data
        elif mode == "checkpoints" and namespace == own:
            data["values"] = _typed(run.plan.state, data["values"])
        outbox.put(part)

    return sink
