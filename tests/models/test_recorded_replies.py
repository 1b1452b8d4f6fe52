"""A node that runs again is handed its model's earlier reply."""

import asyncio
import datetime
import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from support.model_server import INPUT_TOKENS, model_server

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import MessagesState, StateGraph
from rotonda.observe import replay
from rotonda.types import Command, RetryPolicy, interrupt
from rotonda.usage import recorded, report_usage, track_usage

CONFIG = {"configurable": {"thread_id": "1"}}
YES = Command(resume="yes")
HELLO = [{"role": "user", "content": "Hello"}]


class Verdict(BaseModel):
    draft: int


@pytest.fixture(scope="module")
def running_server():
    with model_server("") as server:
        yield server


@pytest.fixture
def server(running_server):
    numbers = itertools.count(1)
    running_server.answer = lambda request: f'{{"draft": {next(numbers)} }}'
    running_server.requests.clear()
    return running_server


def chat(server, **options):
    options = {"model": "gpt-4o", "api_key": "k", "stream_usage": True, **options}
    return ChatOpenAI(base_url=f"{server.address}/v1", **options)


def fake(*replies, **options):
    return GenericFakeChatModel(messages=iter(replies), **options)


def graph_of(node, saver=None, schema=dict, **options):
    builder = StateGraph(schema).add_node("n", node, **options).set_entry_point("n")
    return builder.compile(saver or InMemorySaver())


def approving(ask):
    def node(state):
        interrupt(draft := ask())
        return {"sent": draft}

    return node


def approve(ask):
    """What was shown, what was sent, and the usage of it all."""

    async def node(state):
        interrupt(draft := await ask())
        return {"sent": draft}

    is_async = asyncio.iscoroutinefunction(ask)
    graph = graph_of(node if is_async else approving(ask))

    async def both():
        return await graph.ainvoke({}, CONFIG), await graph.ainvoke(YES, CONFIG)

    with track_usage() as usage:
        paused, done = asyncio.run(both()) if is_async else (graph.invoke(each, CONFIG) for each in ({}, YES))
    return paused["__interrupt__"][0].value, done.get("sent"), usage.total


def ways_of_langchain(server):
    model = chat(server)
    claude = ChatAnthropic(model="claude-sonnet-4-5", api_key="k", base_url=server.address)

    async def ainvoke():
        return (await model.ainvoke("Hello")).content

    async def astream():
        return "".join([chunk.text async for chunk in claude.astream("Hello")])

    return {
        "invoke": lambda: model.invoke("Hello").content,
        "batch": lambda: model.batch(["Hello"])[0].content,
        "stream": lambda: "".join(chunk.content for chunk in model.stream("Hello")),
        "no streaming": lambda: next(iter([*chat(server, disable_streaming=True).stream("Hello")])).content,
        "no cache": lambda: chat(server, cache=False).invoke("Hello").content,
        "structured": lambda: model.with_structured_output(Verdict).invoke("Hello").draft,
        "structured stream": lambda: [*model.with_structured_output(Verdict).stream("Hello")][-1].draft,
        "generate": lambda: model.generate([[HumanMessage("Hello")]]).llm_output["token_usage"],
        "with the time": lambda: model.invoke(f"It is {datetime.datetime.now()}.").content,
        "ainvoke": ainvoke,
        "astream": astream,
    }


def ways_of_clients(server):
    gpt = {"model": "gpt-4o", "messages": HELLO}
    streamed = {**gpt, "stream": True, "stream_options": {"include_usage": True}}
    claude = {"model": "claude-sonnet-4-5", "messages": HELLO, "max_tokens": 9}

    def completions(kind=openai.OpenAI):
        return recorded(recorded(kind(base_url=f"{server.address}/v1", api_key="k"))).chat.completions

    def messages(kind=anthropic.Anthropic):
        return recorded(kind(base_url=server.address, api_key="k")).with_options(timeout=9).messages

    def reporting():
        report_usage((reply := completions().create(**gpt)).usage)
        return reply.id

    def claude_stream():
        with messages().stream(**claude) as stream:
            return "".join(stream.text_stream), stream.get_final_message().usage.output_tokens

    async def async_gpt():
        return (await completions(openai.AsyncOpenAI).create(**gpt)).choices[0].message.content

    async def async_gpt_stream():
        chunks = await completions(openai.AsyncOpenAI).create(**streamed)
        return "".join([each.delta.content or "" async for chunk in chunks for each in chunk.choices])

    async def async_claude_stream():
        async with messages(anthropic.AsyncAnthropic).stream(**claude) as stream:
            report_usage(await stream.get_final_message())
            return await stream.get_final_text()

    return {
        "gpt": lambda: completions().create(**gpt).choices[0].message.content,
        "gpt parse": lambda: (
            completions().parse(**gpt, response_format=Verdict).choices[0].message.parsed.draft
        ),
        "gpt stream": lambda: "".join(
            each.delta.content or "" for chunk in completions().create(**streamed) for each in chunk.choices
        ),
        "claude": lambda: messages().create(**claude).content[0].text,
        "reporting": reporting,
        "claude stream": claude_stream,
        "async gpt": async_gpt,
        "async gpt stream": async_gpt_stream,
        "async claude stream": async_claude_stream,
    }


@pytest.mark.parametrize("ways", [ways_of_langchain, ways_of_clients])
def test_what_was_shown_is_sent_and_paid_for_once(server, ways):
    for name, ask in ways(server).items():
        server.requests.clear()
        shown, sent, usage = approve(ask)
        assert shown, name
        assert (name, sent, len(server.requests)) == (name, shown, 1)
        assert (name, usage.calls, usage.input_tokens, usage.output_tokens) == (name, 1, INPUT_TOKENS, 3)


def test_outside_a_run_every_request_is_sent(server):
    for ask in (ways_of_langchain(server)["stream"], ways_of_clients(server)["gpt"]):
        assert ask() != ask()


@pytest.mark.parametrize(
    ("other", "requests"),
    [
        (lambda server: chat(server, api_key="other", timeout=5), 1),
        (lambda server: chat(server).bind(extra_headers={"Authorization": "Bearer other"}), 2),
        (lambda server: chat(server, model="gpt-4o-mini"), 2),
        (lambda server: chat(server, temperature=0.5), 2),
        (lambda server: chat(server).bind_tools([Verdict]), 2),
        (lambda server: chat(server).bind(stop=["x"]), 2),
    ],
)
def test_the_request_is_what_decides_the_reply(server, other, requests):
    models = [chat(server), other(server)]
    graph = graph_of(
        approving(lambda: models.pop(0).invoke([HumanMessage("Hi", id=f"{len(models)}")]).content)
    )
    graph.invoke({}, CONFIG)
    assert ("sent" in graph.invoke(YES, CONFIG)) == (requests == 1)
    assert len(server.requests) == requests


def test_a_new_credential_is_no_new_request(server):
    keys = iter("ab")
    shown, sent, _ = approve(
        lambda: chat(server).invoke("Hi", extra_headers={"X-Api-Key": next(keys)}).content
    )
    assert sent == shown


@pytest.mark.parametrize("fault", [500, "ended"])
def test_a_refusal_or_a_stream_that_stops_early_is_no_reply(server, fault):
    client = recorded(openai.OpenAI(base_url=f"{server.address}/v1", api_key="k", max_retries=0))
    server.faults.append(fault)

    def node(state):
        try:
            chunks = [*client.chat.completions.create(model="gpt-4o", messages=HELLO, stream=True)]
        except openai.APIError:
            chunks = []
        interrupt("Go on?")
        return {"finish": chunks[-1].choices[0].finish_reason}

    graph = graph_of(node)
    graph.invoke({}, CONFIG)
    assert graph.invoke(YES, CONFIG) == {"finish": "stop"}


def test_recorded_names_what_it_takes(server):
    with pytest.raises(TypeError, match="LangChain's chat models need nothing"):
        recorded(chat(server))


def test_tool_calls_come_back_from_a_stream():
    call = {"name": "pay", "args": {"to": "ann"}, "id": "c1", "type": "tool_call"}
    model = fake(AIMessage("", tool_calls=[call]), disable_streaming=True)
    assert approve(lambda: [*model.stream("Pay")][-1].tool_calls)[:2] == ([call], [call])


def test_a_reply_that_is_used_again_is_not_streamed_or_traced_again():
    class Tracer(BaseCallbackHandler):
        calls = 0

        def on_llm_end(self, *_, **__):
            self.calls += 1

    model, tracer = fake("a new draft"), Tracer()

    def node(state):
        interrupt((reply := model.invoke("Write")).content)
        return {"messages": [reply]}

    graph, config = graph_of(node, schema=MessagesState), {**CONFIG, "callbacks": [tracer]}
    tokens = [message for message, _ in graph.stream({"messages": []}, config, stream_mode="messages")]
    [whole] = [message for message, _ in graph.stream(YES, config, stream_mode="messages")]
    assert {type(token) for token in tokens} == {AIMessageChunk}
    assert (type(whole), whole.id, whole.content, tracer.calls) == (AIMessage, tokens[0].id, "a new draft", 1)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_change_in_place_does_not_reach_the_record(durability):
    model = fake("draft")

    def node(state):
        reply = model.invoke("Write")
        reply.content += "!"
        interrupt("One?"), interrupt("Two?")
        return {"messages": [reply]}

    graph = graph_of(node, schema=MessagesState)
    results = [graph.invoke(each, CONFIG, durability=durability) for each in ({"messages": []}, YES, YES)]
    assert results[-1]["messages"][0].content == "draft!"


@pytest.mark.parametrize("name", [None, "writer"])
def test_a_reply_in_the_state_is_stored_once(tmp_path, name):
    model = fake("remarkable " * 30)

    def node(state):
        reply = model.invoke(state["messages"])
        reply.name = name
        return {"messages": [reply]}

    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        graph_of(node, saver, MessagesState).invoke({"messages": "Write"}, CONFIG)
        saver.conn.execute("VACUUM")
    assert (tmp_path / "db").read_bytes().count(b"remarkable " * 30) == 1


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_reply_that_cannot_be_stored_is_a_miss(durability):
    model = fake(*(AIMessage(text, additional_kwargs={"lock": threading.Lock()}) for text in "ab"))
    graph = graph_of(lambda state: {"draft": model.invoke("Write").content, "answer": interrupt("Go on?")})
    graph.invoke({}, CONFIG, durability=durability)
    assert graph.invoke(YES, CONFIG, durability=durability)["draft"] == "b"


def test_after_a_failure_the_model_is_asked_afresh():
    model = fake("no number", "7")
    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=ValueError)
    graph = graph_of(lambda state: {"n": int(model.invoke("Count").content)}, retry_policy=policy)
    assert graph.invoke({}, CONFIG) == {"n": 7}


def test_langchains_own_cache_still_works():
    model = fake("first", "second", cache=InMemoryCache())
    graph = graph_of(lambda state: {"draft": model.invoke("Write").content})
    assert [graph.invoke({}, CONFIG)["draft"] for _ in range(2)] == ["first", "first"]


def test_a_thread_with_the_nodes_config_is_recorded():
    model = fake("first", "second")

    def node(state, config):
        with ThreadPoolExecutor() as pool:
            draft = pool.submit(model.invoke, "Write", config).result().content
        return {"draft": draft, "answer": interrupt("Go on?")}

    graph = graph_of(node)
    graph.invoke({}, CONFIG)
    assert graph.invoke(YES, CONFIG)["draft"] == "first"


def test_a_node_may_be_the_first_to_import_langchain():
    program = """
import sys
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import StateGraph
from rotonda.types import Command, interrupt
drafts = iter(["first", "second"])
def node(state):
    from langchain_core.language_models import GenericFakeChatModel
    return {"draft": GenericFakeChatModel(messages=drafts).invoke("Write").content, "answer": interrupt("Go on?")}
graph = StateGraph(dict).add_node(node).set_entry_point("node").compile(InMemorySaver())
assert "langchain_core" not in sys.modules
for given in ({}, Command(resume="yes")):
    result = graph.invoke(given, {"configurable": {"thread_id": "1"}})
print(result["draft"])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "first"


def test_a_recorded_clients_changed_request_is_sent_only_in_a_live_replay(server):
    client, words = recorded(openai.OpenAI(base_url=f"{server.address}/v1", api_key="k")), ["Hello"]

    def node(state):
        reply = client.chat.completions.create(
            model="gpt-4o", messages=[{"role": "user", "content": words[0]}]
        )
        return {"draft": reply.choices[0].message.content}

    (graph := graph_of(node)).invoke({}, CONFIG)
    assert replay(graph, "1", run=["n"]).same
    words[0] = "Goodbye"
    assert (replay(graph, "1", run=["n"]).divergence.kind, len(server.requests)) == ("call", 1)
    live = replay(graph, "1", run=["n"], live=True)
    assert (live.divergence.new.update, live.spent.calls) == ({"draft": '{"draft": 2 }'}, 1)
