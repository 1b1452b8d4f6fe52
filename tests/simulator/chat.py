"""The parts that need LangChain: a model that never answers the same twice, and tools."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from rotonda.prebuilt import ToolNode
from simulator.world import WORLD


class Fickle(BaseChatModel):
    """Its prompt is the unit."""

    _llm_type = property(lambda self: "fickle")

    def _generate(self, messages, stop=None, run_manager=None, **options):
        ledger, unit = WORLD.get().ledger, messages[-1].content
        ledger.began(unit)
        reply = ledger.finished(unit, fragile=True, reply=True)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply))])

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        return self._generate(messages)


model = Fickle()


class Arguments(BaseModel):
    name: str
    unit: str


def tool_node(function, on_loop):
    """`function(name, unit)` is its one tool."""
    how = "coroutine" if on_loop else "func"
    tool = StructuredTool(name="job", description="Work.", args_schema=Arguments, **{how: function})
    return ToolNode([tool], handle_tool_errors=False)


def calling(units):
    """A message that calls the tool once for each name and unit. The unit is the call's id."""
    calls = [
        {"name": "job", "args": {"name": name, "unit": unit}, "id": unit} for name, unit in units.items()
    ]
    return AIMessage("", tool_calls=calls)
