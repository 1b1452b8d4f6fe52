"""A chat model for tests."""

from typing import Any

from rotonda._langchain import scripted_class


def scripted_model(*replies: Any, otherwise: Any = None, model: str = "scripted") -> Any:
    """A LangChain chat model that gives these replies in turn, and then `otherwise`. It streams word by word.

    A reply is a text, an `AIMessage`, a tool call as `{"name": ..., "args": ...}` or a list of them, a pydantic
    object for `with_structured_output`, an exception to raise, or a function of the messages that returns one of
    these. The model's `requests` lists the messages of each call, and `replies` those that are left. A word counts
    as a token.
    """
    return scripted_class()(model=model, replies=[*replies], otherwise=otherwise, requests=[])
