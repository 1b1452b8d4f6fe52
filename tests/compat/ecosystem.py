"""Programs on the packages that are built on LangGraph. Prints what each did, as JSON.

Usage: ecosystem.py FOLDER. It prints a line for each phase: "start" runs each program to its pause, and "resume"
goes on from the SQLite files in FOLDER, in another process. Started with `rotonda exec`, it runs on Rotonda.
"""

import asyncio
import json
import multiprocessing
import re
import sys

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents import middleware as mw
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, Interrupt, interrupt
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from pydantic import BaseModel
from support.scripted import call, says

[FOLDER] = sys.argv[1:]
THREAD = {"configurable": {"thread_id": "1"}}
STREAM = {"stream_mode": ["updates", "messages", "custom", "values"], "subgraphs": True}
APPROVE = {"decisions": [{"type": "approve"}]}


def model(before, after):
    return says(*(before if PHASE == "start" else after))


@tool
def refund(amount: int, runtime: ToolRuntime) -> str:
    """Refund an amount."""
    runtime.stream_writer(f"after {len(runtime.state['messages'])} messages")
    return f"refunded {amount}"


@tool
def confirm(question: str) -> str:
    """Ask a person."""
    return interrupt(question)


class Verdict(BaseModel):
    risky: bool


def approval(saver):
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 90}}}
    agent = create_agent(
        model([call("refund", amount=900)], [call("Verdict", risky=True)]),
        [refund],
        middleware=[mw.HumanInTheLoopMiddleware({"refund": True})],
        response_format=ToolStrategy(Verdict),
        checkpointer=saver,
    )
    return agent, {"decisions": [edit]}


def middleware(saver):
    failures = [ConnectionError("try again")]

    @tool
    def flaky() -> str:
        """Fails once."""
        if failures:
            raise failures.pop()
        return "worked"

    todos = call("write_todos", todos=[{"content": "refund", "status": "pending"}])
    refunds = [call("refund", f"r{amount}", amount=amount) for amount in range(4)]
    agent = create_agent(
        model([todos, call("flaky"), ValueError("down")], [ValueError("down"), ValueError("down"), *refunds]),
        [refund, flaky, confirm],
        middleware=[
            mw.TodoListMiddleware(),
            mw.SummarizationMiddleware(
                says(*["in short"] * 9), trigger=("messages", 8), keep=("messages", 2)
            ),
            mw.ModelCallLimitMiddleware(thread_limit=7, exit_behavior="end"),
            mw.ToolCallLimitMiddleware(tool_name="refund", thread_limit=2),
            mw.PIIMiddleware("email"),
            mw.ToolRetryMiddleware(tools=["flaky"], initial_delay=0, jitter=False),
            mw.ModelRetryMiddleware(initial_delay=0, jitter=False),
            mw.ModelFallbackMiddleware(
                model([call("confirm", question="go on?")], [ValueError("also down"), refunds.pop()])
            ),
        ],
        checkpointer=saver,
    )
    return agent, "yes"


def supervisor(saver):
    clerk = create_agent(model([call("confirm", question="pay?")], ["paid"]), [confirm], name="clerk")
    lead = model([call("transfer_to_clerk")], ["all done"])
    return create_supervisor([clerk], model=lead, output_mode="full_history").compile(saver), "yes"


def swarm(saver):
    desk = create_agent(
        says(call("transfer_to_billing")), [create_handoff_tool(agent_name="billing")], name="desk"
    )
    billing = create_agent(model([call("confirm", question="pay?")], ["paid"]), [confirm], name="billing")
    return create_swarm([desk, billing], default_active_agent="desk").compile(saver), "yes"


def deep_agent(saver):
    helper = {
        "name": "helper",
        "description": "Refunds.",
        "system_prompt": "Refund.",
        "tools": [refund],
        "interrupt_on": {"refund": True},
        "model": model(
            [call("read_file", file_path="/notes.txt"), call("refund", amount=5)],
            [call("write_file", "receipt", file_path="/receipt.txt", content="5"), "refunded"],
        ),
    }
    lead = model(
        [
            call("write_file", file_path="/notes.txt", content="first note"),
            call("task", description="refund", subagent_type="helper"),
        ],
        [call("edit_file", file_path="/notes.txt", old_string="first", new_string="last"), "done"],
    )
    return create_deep_agent(lead, subagents=[helper], checkpointer=saver), APPROVE


def plain(value):
    if isinstance(value, BaseMessage):
        calls = [[each["name"], each["args"]] for each in getattr(value, "tool_calls", ())]
        return [value.type, value.name, value.content, calls]
    if isinstance(value, BaseModel):
        return value.model_dump()
    return ["pause", value.value] if isinstance(value, Interrupt) else repr(value)


def report(agent, events, state, history):
    return {
        "engine": sorted(
            {kind.__module__.split(".")[0] for kind in type(agent).__mro__} & {"rotonda", "langgraph"}
        ),
        "events": [
            [namespace, mode, [data[0], data[1]["langgraph_node"]] if mode == "messages" else data]
            for namespace, mode, data in events
        ],
        "state": state.values,
        "waiting": [pause.value for pause in state.interrupts],
        "history": [[snapshot.metadata["step"], snapshot.next] for snapshot in history],
    }


def input_for(answer):
    return {"messages": [("user", "help, desk@example.com")]} if PHASE == "start" else Command(resume=answer)


def run(program):
    with SqliteSaver.from_conn_string(f"{FOLDER}/{program.__name__}.db") as saver:
        agent, answer = program(saver)
        events = list(agent.stream(input_for(answer), THREAD, **STREAM))
        return report(agent, events, agent.get_state(THREAD), list(agent.get_state_history(THREAD)))


async def run_async(program):
    async with AsyncSqliteSaver.from_conn_string(f"{FOLDER}/{program.__name__}-async.db") as saver:
        agent, answer = program(saver)
        events = [event async for event in agent.astream(input_for(answer), THREAD, **STREAM)]
        history = [snapshot async for snapshot in agent.aget_state_history(THREAD)]
        return report(agent, events, await agent.aget_state(THREAD), history)


def print_reports():
    varying = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:.+]+"  # ids and times
    reports = {
        each.__name__: {"sync": run(each), "async": asyncio.run(run_async(each))}
        for each in (approval, middleware, supervisor, swarm, deep_agent)
    }
    print(re.sub(varying, "*", json.dumps(reports, default=plain)))


for PHASE in ("start", "resume"):  # noqa: B007
    process = multiprocessing.get_context("fork").Process(target=print_reports)  # the imports take seconds
    process.start()
    process.join()
    assert process.exitcode == 0
