"""OpenTelemetry spans for runs and for each attempt of a node. Needs the `otel` extra."""

from __future__ import annotations

import json
import traceback
from collections.abc import Callable, Mapping
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda import __version__
from rotonda._base.optional import require
from rotonda._records import Amounts
from rotonda._secrets import mask, without_inputs
from rotonda.constants import START
from rotonda.engine.drivers import Job
from rotonda.engine.meter import COUNTING, NO_USAGE, added
from rotonda.engine.observer import FOR_EVERY_RUN, Observer
from rotonda.errors import BudgetExceededError, GraphBubbleUp, GraphDrained, GraphInterrupt
from rotonda.observe._json import to_json
from rotonda.types import Send

require("opentelemetry.trace", "otel", "rotonda.observe.otel")

from opentelemetry import context as otel_context  # noqa: E402
from opentelemetry import trace  # noqa: E402

if TYPE_CHECKING:
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

__all__ = ["instrument", "uninstrument"]

T = TypeVar("T")

_LONGEST_VALUE = 16_000  # characters; collectors drop a whole batch that is too large

# The names that the conventions require, where LangChain's differ.
_PROVIDERS: dict[str | None, str] = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "google_genai": "gcp.gen_ai",  # its client calls the Gemini API or Vertex AI
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
}


def instrument(tracer_provider: trace.TracerProvider | None = None, *, values: bool = False) -> None:
    """Trace every run that starts from now on, with this provider or the global one.

    With `values`, spans also hold inputs, updates and error messages. Secret keys are masked.

    They are `rotonda.input` and `rotonda.output`, as JSON of up to 16,000 characters, after a node's
    `TracePolicy`.

    - Every span has `gen_ai.conversation.id` (the thread), `rotonda.outcome` (done, paused, failed or
      stopped) and, on failure, `error.type` and the error status.
    - `invoke_workflow NAME` has `gen_ai.operation.name`, `rotonda.namespace`, `rotonda.checkpoint.id`, and
      its usage as `rotonda.usage.calls` and so on. The conventions are not stable yet, so the name is in
      both `gen_ai.agent.name` and `gen_ai.workflow.name`.
    - `node NAME` has `rotonda.node`, `rotonda.step`, `rotonda.task.id`, `rotonda.attempt`,
      `rotonda.cached`, `rotonda.wrote` and `rotonda.goto`. A retry links to the attempt before it.
    - A node that called models has `gen_ai.usage.input_tokens`, `gen_ai.usage.output_tokens`,
      `rotonda.usage.cost` if it is known, and for each call a `rotonda.model_call` event with
      `gen_ai.response.model`.
    """
    tracer = trace.get_tracer("rotonda", __version__, tracer_provider)
    FOR_EVERY_RUN[__name__] = lambda input: _Spans(tracer, values, input)


def uninstrument() -> None:
    """Leave the runs that start from now on untraced."""
    FOR_EVERY_RUN.pop(__name__, None)


class _Spans(Observer):
    """The span of a stopped attempt is named in its task's notes, and that of a run in its checkpoints."""

    _span: trace.Span

    def __init__(self, tracer: trace.Tracer, values: bool, input: Any) -> None:
        self._tracer = tracer
        self._values = values
        self._input = input
        self._usage = NO_USAGE
        self._attempts: dict[Task, tuple[trace.Span, Amounts]] = {}  # with the usage of their own calls

    def around_run(self, run: Run, job: Job[T]) -> Job[T]:
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.agent.name": run.graph.name,
            "gen_ai.workflow.name": run.graph.name,  # its name in the conventions up to 1.41
            "gen_ai.conversation.id": run.thread_id,
            "rotonda.namespace": run.namespace or None,
        }
        around = run.context
        if run.parent and not around.run(trace.get_current_span).get_span_context().is_valid:
            around = run.parent.context.copy()  # a thread of the node's own has only the config
        span = self._span = self._start(f"invoke_workflow {run.graph.name}", attributes, around, run.context)
        self._show(span, run, "input", self._input)
        try:
            outcome = yield from job
            span.set_attribute("rotonda.outcome", "done" if run.pauses is None else "paused")
            if self._values and run.shown is not None:
                self._show(span, run, "output", run.settings.output.plain(run.shown))
            return outcome
        except BaseException as error:
            self._note_stop(span, run, error)
            raise
        finally:
            if self._usage["calls"]:
                span.set_attributes({f"rotonda.usage.{key}": amount for key, amount in self._usage.items()})
            if run.step:
                span.set_attribute("rotonda.checkpoint.id", run.step.id)
            span.end()

    def around_opening(self, run: Run, job: Job[T]) -> Job[T]:
        outcome = yield from job
        if run.recorder and run.continuing:
            stopped = [
                notes["spans"]["run"] for r in run.records.values() if "spans" in (notes := r.notes or {})
            ]
            for name in dict.fromkeys(stopped or [run.marks.get("span")]):
                _link(self._span, name)
        if run.recorder and not run.parent and (name := _name_of(self._span)):
            run.mark({"span": name})
        return outcome

    def around_attempt(self, task: Task, job: Job[T]) -> Job[T]:
        return job if task.name == START else self._traced(task, job)

    def _traced(self, task: Task, job: Job[T]) -> Job[T]:
        run, policy, before = task.run, task.node.trace, task.notes or {}
        attributes = {
            "gen_ai.conversation.id": run.thread_id,
            "rotonda.node": task.node.name,
            "rotonda.step": task.number,
            "rotonda.task.id": task.id,
            "rotonda.attempt": task.attempts,
            "rotonda.cached": task.cached or None,
        }
        span = self._start(f"node {task.node.name}", attributes, task.context, task.context)
        _link(span, before.get("spans", {}).get("attempt"))
        self._attempts[task] = span, NO_USAGE
        self._show(span, run, "input", task.input, policy.process_inputs if policy else None)
        try:
            outcome = yield from job
            goto = [target.node if isinstance(target, Send) else target for target in task.goto]
            span.set_attribute("rotonda.outcome", "done")
            span.set_attribute("rotonda.wrote", [*dict.fromkeys(key for key, _ in task.writes or ())])
            span.set_attribute("rotonda.goto", [*dict.fromkeys(goto)])
            self._show(span, run, "output", task.result, policy.process_outputs if policy else None)
            return outcome
        except BaseException as error:
            self._note_stop(span, run, error)
            if name := _name_of(span):
                task.note({"spans": {"attempt": name, "run": _name_of(self._span)}})
            raise
        finally:
            with COUNTING:
                del self._attempts[task]
                if not task.parent and task.notes and "usage" in task.notes:
                    more = added(task.notes["usage"], before.get("usage", NO_USAGE), -1)
                    self._usage = added(self._usage, more)
            span.end()

    def used(self, task: Task, model: str | None, provider: str | None, usage: Mapping[str, float]) -> None:
        """Only the node that made a call has `gen_ai.usage`, so that a sum over spans is right."""
        with COUNTING:
            if (task := task.whole) not in self._attempts:
                return
            span, total = self._attempts[task]
            self._attempts[task] = span, (total := added(total, usage))
            span.set_attributes(_usage_attributes(total))
        about = {"gen_ai.response.model": model, "gen_ai.provider.name": _PROVIDERS.get(provider, provider)}
        span.add_event("rotonda.model_call", _given({**about, **_usage_attributes(usage)}))

    def _start(self, name: str, attributes: dict[str, Any], around: Context, inside: Context) -> trace.Span:
        """The span becomes the current one `inside`, so that those of the user's code nest in it."""
        parent = around.run(otel_context.get_current)
        span = self._tracer.start_span(name, parent, attributes=_given(attributes))
        inside.run(otel_context.attach, trace.set_span_in_context(span, parent))
        return span

    def _show(
        self, span: trace.Span, run: Run, name: str, value: Any, rewrite: Callable[[Any], Any] | None = None
    ) -> None:
        if not self._values or not span.is_recording():
            return
        try:
            shown = mask(rewrite(value) if rewrite else value, run.secret_keys | run.graph.secret_keys)
            text = json.dumps(to_json(shown), ensure_ascii=False)
        except Exception as error:  # tracing must not fail the run
            text = json.dumps(f"not shown: {type(error).__name__}")
        span.set_attribute(f"rotonda.{name}", text[:_LONGEST_VALUE] + "..." * (len(text) > _LONGEST_VALUE))

    def _note_stop(self, span: trace.Span, run: Run, error: BaseException) -> None:
        outcome = _outcome_of(error)
        span.set_attribute("rotonda.outcome", outcome)
        if outcome == "failed":
            kind = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
            message = str(error) if self._values else None  # it may quote the state
            if message and (run.secret_keys or run.graph.secret_keys):
                message = without_inputs(message)
            frames = "".join(traceback.format_tb(error.__traceback__))
            span.set_attribute("error.type", kind)
            span.set_status(trace.StatusCode.ERROR, message or kind)
            event = {"exception.type": kind, "exception.message": message, "exception.stacktrace": frames}
            span.add_event("exception", _given(event))


def _outcome_of(error: BaseException) -> str:
    if isinstance(error, GraphInterrupt):
        return "paused"
    if isinstance(error, GraphDrained) or not isinstance(error, Exception):
        return "stopped"
    is_jump = isinstance(error, GraphBubbleUp) and not isinstance(error, BudgetExceededError)
    return "done" if is_jump else "failed"


def _usage_attributes(usage: Amounts) -> dict[str, float]:
    known = {} if usage["unpriced_calls"] else {"rotonda.usage.cost": usage["cost"]}
    return {f"gen_ai.usage.{key}": usage[key] for key in ("input_tokens", "output_tokens")} | known


def _given(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}


def _name_of(span: trace.Span) -> str | None:
    ids = span.get_span_context()
    return f"{ids.trace_id:032x}-{ids.span_id:016x}" if span.is_recording() else None


def _link(span: trace.Span, name: str | None) -> None:
    if name and span.is_recording():
        trace_id, span_id = (int(part, 16) for part in name.split("-"))
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        span.add_link(trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=sampled))
