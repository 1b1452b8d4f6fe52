"""From the arguments of `invoke` or `stream` to a run, and from that run to what the caller gets."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from typing_extensions import TypedDict

from rotonda._base.context import CURRENT_TASK, RUNTIME_KEY, task_of
from rotonda._base.diagnostics import did_you_mean, listed, warn
from rotonda._base.optional import is_model_class
from rotonda._langchain import bridge, observe
from rotonda._secrets import mask
from rotonda.constants import INTERRUPT
from rotonda.engine import steps
from rotonda.engine.drivers import Driver, Job
from rotonda.engine.observer import FOR_EVERY_RUN
from rotonda.engine.run import Run, Settings
from rotonda.engine.state import View
from rotonda.engine.streams import LIVE_MODES, Namespace, Outbox, Sink, Streamer
from rotonda.engine.subgraphs import nest
from rotonda.graph import _config
from rotonda.runtime import RunControl, Runtime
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


def prepare(graph: Graph, input: Any, config: Any, driver: Driver, output: View, options: Options) -> Run:
    merged, caller = _config.for_run(graph.config, config)
    settings = Settings(graph, caller and caller.run)
    settings.output, settings.bridge = output, bridge(bool(merged.get("callbacks")))
    if "configurable" in merged:
        _inherit(settings, config, merged["configurable"].get(RUNTIME_KEY), caller)
    if options:
        _apply(graph, settings, bool(caller), **options)
    if caller and caller.run.settings.breakpoints:
        settings.add_breakpoints(caller.run.settings.breakpoints, f"{caller.name}:")
    run = Run(graph, merged, caller, driver, settings)
    if caller:
        nest(run, caller, input)
    if (budget := options.get("budget")) is not None or (budget := graph.budget) is not None:
        from rotonda.usage._face import Guard

        run.watch(Guard(run, budget))
    elif settings.saver or CURRENT_TASK.get() or caller:
        run.count_spend()
    if graph.debug or options.get("debug") or options.get("print_mode"):
        is_debugging = graph.debug if options.get("debug") is None else options["debug"]
        modes = _checked_modes(options.get("print_mode") or ()) | (
            {"values", "updates"} if is_debugging else set()
        )
        run.watch(Streamer(run, modes, partial(_print, run), options.get("subgraphs", False)))
    return run


def job_of(run: Run, input: Any, modes: Collection[str] = ()) -> Job[None]:
    if "messages" in modes or "tools" in modes or (run.meter and run.meter.limits_usage):
        run.settings.bridge = bridge(True)
    if run.settings.bridge:
        observe(run, input)
    for make in [*FOR_EVERY_RUN.values()] if FOR_EVERY_RUN else ():
        run.watch(make(input))
    return steps.job_of(run, input)


def _inherit(settings: Settings, config: Any, given: Any, caller: Any) -> None:
    """A config can bring a runtime: a server's own, or that of a node whose config now names another thread."""
    owner: Any = caller or task_of(config)
    if isinstance(given, Runtime) and not (owner and given is owner.run.configurable.get(RUNTIME_KEY)):
        settings.control = given.control or settings.control
    elif owner and not caller:
        given = owner.runtime
    else:
        return
    settings.context, settings.server_info = given.context, given.server_info
    settings.store = settings.store if given.store is None else given.store


def _apply(
    graph: Graph,
    settings: Settings,
    is_nested: bool,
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
    _requesters: Sequence[str] = (),
    _vet_answer: Any = None,
    _placement: Any = None,  # how a fleet runs the nodes that have a queue
    _only_if: Any = None,  # what the thread must be like, once the run has it
    _added_breakpoints: Collection[str] = (),
    _is_fork: bool = False,
    checkpoint_during: bool | None = None,
    **others: Any,
) -> None:
    for name in others.keys() - Options.__annotations__.keys():
        if hint := did_you_mean(
            name, [*Options.__annotations__, "stream_mode", "version", "config"], closely=True
        ):
            raise TypeError(f"A graph takes no argument {name!r}.{hint}")
        warn(f"A graph takes no argument {name!r}, so it is ignored.")
    if context is not None:
        schema = graph.context_schema
        is_record = isinstance(schema, type) and (is_dataclass(schema) or is_model_class(schema))
        settings.context = schema(**context) if is_record and isinstance(context, dict) else context
    if output_keys is not None:
        keys = [output_keys] if isinstance(output_keys, str) else output_keys
        _check_known("output_keys", keys, graph.plan.keys.writable)
        settings.output = View(dict.fromkeys(keys), bare=isinstance(output_keys, str))
    if interrupt_before:
        settings.break_before = _breakpoints(graph, interrupt_before)
    if interrupt_after:
        settings.break_after = _breakpoints(graph, interrupt_after)
    settings.add_breakpoints(_added_breakpoints)
    settings.is_fork |= _is_fork
    if checkpoint_during is not None and durability is None:
        durability = "sync" if checkpoint_during else "exit"
    if durability is not None:
        _check_known("durability", [durability], get_args(Durability))
        settings.durability = durability
    if idempotency_key is not None and (not settings.saver or is_nested):
        raise ValueError(
            "idempotency_key= is remembered with a thread, so it needs the outermost graph, with a checkpointer."
        )
    settings.answered_by, settings.lease_owner = answered_by, _lease_owner
    settings.answered_at, settings.requesters, settings.vet_answer = _answered_at, _requesters, _vet_answer
    settings.placement, settings.only_if = _placement or settings.placement, _only_if
    settings.control = control or settings.control
    if busy_timeout is not None and not busy_timeout >= 0:
        raise ValueError(f"busy_timeout must be 0 or more seconds, not {busy_timeout!r}.")
    settings.idempotency_key = None if idempotency_key is None else str(idempotency_key)
    settings.busy_timeout = busy_timeout


def _breakpoints(graph: Graph, given: All | Sequence[str]) -> Collection[str]:
    if given != "*":
        given = [given] if isinstance(given, str) else given
        _check_known("A breakpoint", given, graph.plan.nodes)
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
    shown = mask(data, run.secret_keys | run.graph.secret_keys)
    print(f"[{mode}]" + (f"[graph={namespace}]" if namespace else ""), repr(shown))


def result_of(run: Run, version: Version) -> Any:
    value = None if run.shown is None else run.settings.output.plain(run.shown)
    if version != "v1":
        return GraphOutput(_typed(run.settings.output, value), tuple(run.pauses or ()))
    if not run.pauses:
        return value
    return {**(value if isinstance(value, dict) else {}), INTERRUPT: list(run.pauses)}


def _typed(view: View, value: Any) -> Any:
    return view.model(**value) if view.model and isinstance(value, dict) else value


def open_stream(
    graph: Graph,
    input: Any,
    config: Any,
    driver: Driver,
    stream_mode: Modes | None,
    version: Version,
    options: Options,
) -> tuple[Job[None], Outbox]:
    run = prepare(graph, input, config, driver, graph.plan.state, options)
    if stream_mode is None:
        stream_mode = "values" if run.parent else graph.stream_mode
    modes, subgraphs = _checked_modes(stream_mode), options.get("subgraphs", False)
    _check_known("version", [version], get_args(Version))
    outbox = Outbox(subgraphs or run.plan.has_child_tasks or not LIVE_MODES.isdisjoint(modes))
    run.stream_to(outbox)
    sink = (
        _parts(run, outbox) if version == "v2" else _tuples(outbox, isinstance(stream_mode, str), subgraphs)
    )
    run.watch(Streamer(run, modes, sink, subgraphs))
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
            part["data"] = _typed(run.settings.output, data) if namespace == own else data
        elif mode == "checkpoints" and namespace == own:
            data["values"] = _typed(run.plan.state, data["values"])
        outbox.put(part)

    return sink
