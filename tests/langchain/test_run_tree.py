"""Handlers hear the same from Rotonda as from LangGraph."""

import asyncio

import pytest
from support.langchain_scenarios import SCENARIOS, THREAD, on_both, plain

CONFIG = {"tags": ["mine"], "metadata": {"team": "blue"}, **THREAD}
ASYNC_ONLY = [name for name in SCENARIOS if name.startswith("async")]
CALLS = [(name, True) for name in SCENARIOS] + [(name, False) for name in SCENARIOS if name not in ASYNC_ONLY]
UNSAVED = ["failing_router"]  # LangGraph streams the update of a step that then fails


def recorder(lib):
    class Recorder(lib.GraphCallbackHandler):
        run_inline = True

        def __init__(self):
            self.events, self.numbers = [], {}

        def note(self, event, *payload, run_id, parent_run_id=None, tags=None, metadata=None, name=None, **_):
            number = self.numbers.setdefault(run_id, len(self.numbers))
            parent = self.numbers.get(parent_run_id)
            self.events.append([event, name, number, parent, sorted(tags or ()), metadata, plain(payload)])

        def on_chain_start(self, serialized, inputs, **details):
            self.note("start", inputs, **details)

        def on_chain_end(self, outputs, **details):
            self.note("end", outputs, **details)

        def on_chain_error(self, error, **details):
            self.note("error", error, **details)

        def on_chat_model_start(self, serialized, messages, **details):
            self.note("model", messages, **details)

        def on_tool_start(self, serialized, input_str, **details):
            self.note("tool", input_str, **details)

        def on_custom_event(self, name, data, **details):
            self.note("custom", name, data, **details)

        def on_interrupt(self, event):
            self.note("lifecycle", event, run_id=event.run_id)

        on_resume = on_interrupt

    return Recorder()


def outcomes(lib, name, call):
    graph, *inputs = SCENARIOS[name](lib)
    results = []
    for input in inputs:
        try:
            results.append(plain(call(graph, input)))
        except ValueError as error:
            results.append(str(error))
    return results


@pytest.mark.parametrize(("name", "is_async"), CALLS)
def test_handlers_see_the_same_tree_of_runs(name, is_async):
    def program(lib):
        handler = recorder(lib)
        config = {**CONFIG, "callbacks": [handler]}

        def call(graph, input):
            return asyncio.run(graph.ainvoke(input, config)) if is_async else graph.invoke(input, config)

        return [*outcomes(lib, name, call), *handler.events]

    assert len(on_both(program)) > 4


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in (*UNSAVED, "generator_function")])
def test_astream_events_yields_the_same_events(name):
    def program(lib):
        events = []

        async def listen(graph, input):
            async for event in graph.astream_events(input, CONFIG, version="v2"):
                events.append(plain({**event, "tags": sorted(event["tags"])}))

        outcomes(lib, name, lambda graph, input: asyncio.run(listen(graph, input)))
        if "child_tasks" in name:  # the graph's chunks race with the events of the task that is still running
            events.sort(key=lambda event: bool(event["parent_ids"]))
        return events

    assert on_both(program)[0]["event"] == "on_chain_start"


@pytest.mark.parametrize("subgraphs", [False, True])
@pytest.mark.parametrize(("name", "is_async"), [call for call in CALLS if call[0] not in UNSAVED])
def test_the_messages_and_tools_streams_are_the_same(name, is_async, subgraphs):
    options = {"stream_mode": ["messages", "tools", "updates"], "subgraphs": subgraphs}

    def program(lib):
        events = []

        async def listen(graph, input):
            async for event in graph.astream(input, CONFIG, **options):
                events.append(plain(event))

        def call(graph, input):
            if is_async:
                return asyncio.run(listen(graph, input))
            return events.extend(map(plain, graph.stream(input, CONFIG, **options)))

        return [*outcomes(lib, name, call), *events]

    on_both(program)
