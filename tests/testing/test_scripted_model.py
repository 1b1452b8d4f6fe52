import asyncio

import pytest
from pydantic import BaseModel

from rotonda.testing import scripted_model


class Verdict(BaseModel):
    approved: bool


def test_it_streams_words_and_tool_calls():
    model = scripted_model("a fine day", {"name": "pay", "args": {"to": "ann"}}).bind_tools([Verdict])
    assert [chunk.content for chunk in model.stream("Hi")] == ["a", " fine", " day"]

    async def read():
        return [chunk async for chunk in model.astream("Pay")]

    [call] = asyncio.run(read())[0].tool_calls
    assert (call["name"], call["args"], model.requests[1][0].content) == ("pay", {"to": "ann"}, "Pay")


def test_structured_output_errors_and_the_end_of_the_script():
    model = scripted_model(Verdict(approved=True), TimeoutError)
    assert model.with_structured_output(Verdict).invoke("Well?") == Verdict(approved=True)
    with pytest.raises(TimeoutError):
        model.invoke("Again")
    with pytest.raises(AssertionError, match="no reply left for request 3, which ends with 'More'"):
        model.invoke("More")
