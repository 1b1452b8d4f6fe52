import subprocess
import sys

import pytest

PROGRAM = """
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import START, StateGraph

def ask(state):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk, ChatResult

    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}

    class Model(BaseChatModel):
        _llm_type = property(lambda self: "own")

        def _stream(self, *args, **options):
            yield ChatGenerationChunk(message=AIMessageChunk("hi", usage_metadata=usage))

        def _generate(self, *args, **options):
            return ChatResult(generations=[*self._stream()])

    CALL

saver = InMemorySaver()
StateGraph(dict).add_node(ask).add_edge(START, "ask").compile(saver).invoke({}, {"configurable": {"thread_id": "t"}})
print(saver.thread("t").spend["output_tokens"])
"""


@pytest.mark.parametrize("call", ["Model().invoke('?')", "list(Model().stream('?'))"])
def test_a_model_is_counted_though_its_node_was_the_first_to_import_langchain(call):
    assert subprocess.check_output([sys.executable, "-c", PROGRAM.replace("CALL", call)], text=True) == "4\n"
