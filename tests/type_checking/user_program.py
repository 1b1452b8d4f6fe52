"""Checked, never run. Each line that ends in `# wrong` must be flagged, and no other."""

import operator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.runnables import RunnableConfig, RunnableLambda
from typing_extensions import assert_type

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.func import entrypoint, task
from rotonda.graph import END, START, MessagesState, StateGraph
from rotonda.prebuilt import ToolNode, tools_condition
from rotonda.runtime import Runtime
from rotonda.types import Command, GraphOutput, RetryPolicy, Send, interrupt


class Report(TypedDict):
    amount: int
    notes: Annotated[list[str], operator.add]


class Amount(TypedDict):
    amount: int


class Weather(TypedDict):
    city: str


@dataclass
class Policy:
    limit: int


def review(report: Report, runtime: Runtime[Policy]) -> Command[Literal["ask"]]:
    return Command(update={"notes": [str(runtime.context.limit)]}, goto="ask")


async def ask(report: Amount, config: RunnableConfig) -> dict[str, Any]:
    return {"notes": [interrupt(report["amount"])]}


def forecast(weather: Weather) -> dict[str, str]:
    return {"city": weather["city"]}


def route(report: Report) -> list[Send] | str:
    return [Send("double", 1)] if report["amount"] else END


def double(number: int) -> dict[str, list[str]]:
    return {"notes": [str(2 * number)]}


builder = StateGraph(Report, context_schema=Policy)
builder.add_node(review).add_node("ask", ask, retry_policy=RetryPolicy()).add_edge(START, "review")
builder.add_node(double, input_schema=int).add_conditional_edges("ask", route)
builder.add_node("inline", lambda report: {"amount": report["amount"] + 1})
builder.add_node("runnable", RunnableLambda(forecast)).add_node("inner", builder.compile())
builder.add_node("forecast", forecast, input_schema=Weather)
builder.add_node("forecast", forecast)  # wrong
builder.add_conditional_edges("ask", forecast)  # wrong
builder.add_node(review, retries=3)  # wrong

graph = builder.compile(SqliteSaver("runs.db"))
config: RunnableConfig = {"configurable": {"thread_id": "1"}}
assert_type(graph.invoke({"amount": 1}, config, context=Policy(5)), Report)
assert_type(graph.invoke(Command(resume="yes"), config, version="v2"), GraphOutput[Report])
assert_type(StateGraph(Report, output_schema=Amount).compile().invoke(None), Amount)
graph.invoke(None, config)["amuont"]  # wrong
graph.invoke(None, config, durability="never")  # wrong

agent = StateGraph(MessagesState).add_node(ToolNode([])).add_conditional_edges("tools", tools_condition)
agent.compile().invoke({"messages": [("user", "hello")]})["messages"][-1].pretty_print()


@task
def size(text: str) -> int:
    return len(text)


@task
async def fetch(url: str) -> str:
    return url


@entrypoint()
async def workflow(text: str) -> None:
    assert_type(size(text).result(), int)
    assert_type(await fetch(text), str)
    assert_type(await graph.ainvoke(None, config), Report)
    size(1)  # wrong
