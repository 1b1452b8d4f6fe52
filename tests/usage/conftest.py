import pytest

from rotonda.usage import _prices


@pytest.fixture(autouse=True)
def no_prices_of_other_tests(monkeypatch):
    monkeypatch.setattr(_prices, "_prices", {})
