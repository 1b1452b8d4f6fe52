"""Spans, as a collector receives them from the real SDK over OTLP."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic import TypeAdapter, ValidationError
from support.loopback import serving
from support.spending import THREAD, fan, loop, once, pay

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import START, StateGraph
from rotonda.observe.otel import instrument, uninstrument
from rotonda.types import Command, RetryPolicy, Secret, TracePolicy, interrupt

ERROR = 2


def plain(value):
    inner = getattr(value, value.WhichOneof("value"))
    return [plain(item) for item in inner.values] if value.HasField("array_value") else inner


def attributes(span):
    return {each.key: plain(each.value) for each in span.attributes}


def links(span):
    return [(link.trace_id, link.span_id) for link in span.links]


def ids(span):
    return span.trace_id, span.span_id


@pytest.fixture
def collector():
    bodies = []

    def receive(request, body):
        bodies.append(body)
        request.begin(200, {"Content-Length": 0})

    def spans(prefix=""):
        provider.force_flush()
        batches = [
            batch for body in bodies for batch in ExportTraceServiceRequest.FromString(body).resource_spans
        ]
        found = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]
        return sorted((s for s in found if s.name.startswith(prefix)), key=lambda s: s.start_time_unix_nano)

    with serving(receive) as address:
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{address}/v1/traces")))
        instrument(provider)
        yield SimpleNamespace(
            spans=spans, provider=provider, bodies=bodies, tracer=provider.get_tracer("app")
        )
        uninstrument()
        provider.shutdown()


@pytest.mark.parametrize("callbacks", [None, [BaseCallbackHandler()]])
@pytest.mark.parametrize("is_async", [False, True])
def test_runs_nodes_and_the_programs_own_spans_form_one_tree(collector, is_async, callbacks):
    def work(state):
        with collector.tracer.start_as_current_span("query"):
            return pay(state)

    graph = once(fan(2, work).compile(name="inner"), "team").compile(name="outer")
    with collector.tracer.start_as_current_span("request"):
        arguments = {"n": 0}, {"callbacks": callbacks}
        asyncio.run(graph.ainvoke(*arguments)) if is_async else graph.invoke(*arguments)
    spans = {span.span_id: span for span in collector.spans()}

    def path(span):
        return [*path(spans[span.parent_span_id]), span.name] if span.parent_span_id else [span.name]

    expected = [
        "request",
        "invoke_workflow outer",
        "node team",
        "invoke_workflow inner",
        "node work",
        "query",
    ]
    assert [path(span) for span in collector.spans("query")] == [expected] * 2
    assert len({span.parent_span_id for span in collector.spans("query")}) == 2
    assert sum(attributes(span).get("gen_ai.usage.input_tokens", 0) for span in spans.values()) == 200
    assert attributes(collector.spans("invoke_workflow outer")[0])["rotonda.usage.cost"] == 0.2


def test_a_subgraph_in_a_thread_of_the_nodes_own_stays_in_the_tree(collector):
    def node(state, config):
        with ThreadPoolExecutor() as pool:
            return pool.submit(once().compile(name="inner").invoke, state, config).result()

    once(node, "team").compile().invoke({"n": 0})
    assert (
        collector.spans("invoke_workflow inner")[0].parent_span_id == collector.spans("node team")[0].span_id
    )


def test_spans_say_what_ran_by_the_genai_conventions(collector):
    loop(2).compile(InMemorySaver(), name="payroll").invoke({"n": 0}, THREAD)
    run, first, second = map(attributes, collector.spans())
    assert run.items() >= {
        ("gen_ai.operation.name", "invoke_workflow"),
        ("gen_ai.agent.name", "payroll"),
        ("gen_ai.conversation.id", "t"),
        ("rotonda.outcome", "done"),
    }
    assert (first["rotonda.wrote"], first["rotonda.goto"], second["rotonda.step"]) == (["n"], ["work"], 2)
    assert (second["gen_ai.usage.output_tokens"], second["rotonda.usage.cost"]) == (10, 0.1)


def test_each_retry_has_a_span_that_links_to_the_one_before(collector):
    failures = [ConnectionError()]

    def flaky(state):
        pay(state)
        if failures:
            raise failures.pop()

    once(flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False)).compile().invoke({"n": 0})
    run, failed, retried = collector.spans()
    assert [span.status.code for span in (run, failed, retried)] == [0, ERROR, 0]
    assert attributes(failed)["error.type"] == "ConnectionError"
    assert (attributes(retried)["rotonda.attempt"], links(retried)) == (2, [ids(failed)])
    assert attributes(run)["rotonda.usage.calls"] == 2


def test_a_pause_is_no_error_and_each_resume_links_to_the_run_that_asked(collector, tmp_path):
    builder = once(lambda _: {"n": interrupt("One?") + interrupt("Two?")})
    for input in ({"n": 0}, Command(resume=1), Command(resume=2), {"n": 0}):
        with SqliteSaver(str(tmp_path / "threads.db")) as saver:
            builder.compile(saver).invoke(input, THREAD)
    for spans in (collector.spans("invoke_workflow"), collector.spans("node")):
        assert [attributes(span)["rotonda.outcome"] for span in spans] == [
            "paused",
            "paused",
            "done",
            "paused",
        ]
        assert [links(span) for span in spans] == [[], [ids(spans[0])], [ids(spans[1])], []]
        assert not any(span.status.code for span in spans)


def test_the_link_holds_across_a_breakpoint_and_an_edit(collector):
    graph = once().compile(InMemorySaver(), interrupt_before=["work"])
    graph.invoke({"n": 0}, THREAD)
    graph.update_state(THREAD, {"n": 1})
    graph.invoke(None, THREAD)
    first, second = collector.spans("invoke_workflow")
    assert links(second) == [ids(first)]


def test_a_stream_that_is_closed_early_ends_its_span(collector):
    stream = loop(9).compile().stream({"n": 0})
    next(stream)
    stream.close()
    assert attributes(collector.spans()[0])["rotonda.outcome"] == "stopped"


class Login(TypedDict):
    user: str
    password: Annotated[str, Secret]


LOGIN = {"user": "E-1042", "password": "hunter2"}


def login(node, **options):
    return StateGraph(Login).add_node("check", node, **options).add_edge(START, "check").compile()


def test_no_value_leaves_the_process_unless_asked_for(collector):
    login(lambda state: state).invoke(LOGIN)
    with pytest.raises(ValueError, match="E-1042"):
        login(lambda state: int(state["user"])).invoke(LOGIN)
    assert len(collector.spans()) == 4
    assert not any(value.encode() in body for value in LOGIN.values() for body in collector.bodies)


def test_values_that_are_asked_for_are_masked_and_follow_the_trace_policy(collector):
    instrument(collector.provider, values=True)
    policy = TracePolicy(process_inputs=lambda state: {"keys": len(state)})
    login(lambda _: {"user": "E-7", "password": "hunter3"}, trace_policy=policy).invoke(LOGIN)
    run, node = map(attributes, collector.spans())
    assert json.loads(run["rotonda.input"]) == {"user": "E-1042", "password": "********"}
    assert json.loads(node["rotonda.input"]) == {"keys": 2}
    assert json.loads(node["rotonda.output"])["user"] == "E-7"
    assert not any(b"hunter" in body for body in collector.bodies)


def test_an_error_that_quotes_its_input_does_not_show_a_secret(collector):
    instrument(collector.provider, values=True)
    with pytest.raises(ValidationError, match="hunter2"):
        login(lambda state: TypeAdapter(int).validate_python(state)).invoke(LOGIN)
    for span in collector.spans():
        assert "valid integer" in attributes(span.events[0])["exception.message"]
    assert not any(b"hunter" in body for body in collector.bodies)
    assert collector.bodies


@pytest.mark.parametrize(
    ("langchains", "conventional"),
    [
        ("bedrock_converse", "aws.bedrock"),
        ("google_vertexai", "gcp.vertex_ai"),
        ("mistralai", "mistral_ai"),
        ("xai", "x_ai"),
        ("openai", "openai"),
        ("ollama", "ollama"),
    ],
)
def test_a_provider_has_the_name_that_the_conventions_give_it(collector, langchains, conventional):
    reply = AIMessage(
        "Hello",
        usage_metadata={"input_tokens": 3, "output_tokens": 1, "total_tokens": 4},
        response_metadata={"model_provider": langchains},
    )

    def ask(state):
        GenericFakeChatModel(messages=iter([reply])).invoke("Hi")

    once(ask).compile().invoke({"n": 0})
    [call] = [event for span in collector.spans() for event in span.events]
    assert attributes(call)["gen_ai.provider.name"] == conventional


def test_uninstrument_ends_the_tracing(collector):
    uninstrument()
    once().compile().invoke({"n": 0})
    assert collector.spans() == []
