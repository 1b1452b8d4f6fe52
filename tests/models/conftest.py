import os
import random

import pytest
from support.model_server import model_server

from rotonda.usage import _prices, set_price


@pytest.fixture
def model(monkeypatch):
    """The server that every client finds through its own environment variables."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(random, "uniform", lambda low, high: low)  # retries without jitter
    monkeypatch.setattr(_prices, "_prices", {})
    set_price("gpt-4o*", input=2.5, output=10)
    set_price("claude-haiku*", input=1, output=5)
    with model_server("Late reports are paid next month.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.address}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.address)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        yield server
