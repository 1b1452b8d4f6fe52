"""The prebuilt agent and LangChain's, under the eager schedule."""

import subprocess
import sys

import pytest

PROGRAM = """
import threading
import rotonda.compat; rotonda.compat.install()
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.prebuilt import create_react_agent
from rotonda.types import Command, interrupt

class Model(GenericFakeChatModel):
    def bind_tools(self, *args, **options):
        return self

def pay() -> str:
    "Ask first."
    answer = interrupt("Pay?")
    paid.set()
    return answer

def search() -> str:
    "End only after the payment."
    return str(paid.wait(30))

for create in (create_react_agent, create_agent):
    paid, thread = threading.Event(), {"configurable": {"thread_id": "1"}}
    calls = [{"name": name, "args": {}, "id": name} for name in ("search", "pay")]
    model = Model(messages=iter([AIMessage("", tool_calls=calls), AIMessage("done")]))
    agent = create(model, [pay, search], checkpointer=InMemorySaver())
    agent.schedule = "eager"
    for update in agent.stream({"messages": ["go"]}, thread):
        for question in update.get("__interrupt__", ()):
            agent.invoke(Command(resume={question.id: "paid"}), thread)
    print([message.content for message in agent.get_state(thread).values["messages"]])
"""


def test_a_tools_question_is_answered_while_another_tool_runs():
    pytest.importorskip("langchain")
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed.splitlines() == ["['go', '', 'True', 'paid', 'done']"] * 2
