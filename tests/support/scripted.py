"""A chat model that follows a script. It imports neither engine."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda


class Scripted(BaseChatModel):
    replies: list
    heard: list = []  # noqa: RUF012
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self.bind(tools=[tool if isinstance(tool, dict) else {"name": tool.name} for tool in tools])

    def with_structured_output(self, schema, **options):
        return RunnableLambda(lambda messages: {"read": [message.content for message in messages]})

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.heard.append([message.content for message in messages])
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return ChatResult(generations=[ChatGeneration(message=reply)])


def call(name, id=None, /, **args):
    return {"name": name, "args": args, "id": id or name, "type": "tool_call"}


def asks(*calls):
    return AIMessage("", tool_calls=list(calls))


def says(*replies):
    """A model that gives these in turn: a text, a tool call, a list of calls, or an exception to raise."""
    made = {str: AIMessage, dict: asks, list: lambda calls: asks(*calls)}
    return Scripted(replies=[made[type(reply)](reply) if type(reply) in made else reply for reply in replies])
