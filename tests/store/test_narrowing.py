"""The database skips items that cannot pass a filter, and never one that can."""

import math
from collections import OrderedDict
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rotonda.store._matching import value_test
from rotonda.store._values import Values
from rotonda.store.base import PutOp

pytestmark = pytest.mark.parametrize("kind", ["sqlite", "postgres"])

NUMBERS = [0, -0.0, 1, True, 1.5, -2, -1e300, 2**53, 2**53 + 1, 10**400, -(10**400), math.inf, math.nan]
TEXTS = [
    "",
    " ",
    "!",
    "~",
    "a",
    "a b",
    "a!",
    "a~",
    "aé",
    "aéb",
    "ab",
    "\0",
    "\ud800",
    "1",
    "1.50",
    "-3",
    "nan",
]
TEXTS += ["x" * 23, "x" * 23 + "é", "x" * 24, "x" * 24 + "a", "x" * 24 + "b", "2030-01-02 10:00"]
SCALARS = NUMBERS + TEXTS
SHAPES = [
    lambda part: {"a": part, "z": 1},
    lambda part: {"a": {"b": part}},
    lambda part: {"a.b": part, "a": {"b": 1}},
    lambda part: {"a": OrderedDict(b=part)},
    lambda part: {"a": {"b": {"c": {"d": part}}}},
]
VALUES = [shape(part) for shape in SHAPES for part in [*SCALARS, None, [1], Decimal(1), b"1"]]

conditions = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]),
    st.sampled_from(SCALARS),
    min_size=1,
    max_size=2,
)
PLACES = [
    lambda it: {"a": it},
    lambda it: {"a.b": it},
    lambda it: {"a": {"b": it}},
    lambda it: {"a.b.c.d": it},
]


def test_a_search_finds_what_the_filter_alone_would(open_store, kind):
    store = open_store(kind)
    store.batch([PutOp(("s",), str(number), value) for number, value in enumerate(VALUES)])

    @settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(PLACES), conditions)
    def agrees(place, condition):
        passes = value_test(place(condition))
        found = store.search(("s",), filter=place(condition), limit=len(VALUES))
        assert {int(item.key) for item in found} == {n for n, value in enumerate(VALUES) if passes(value)}

    agrees()


@pytest.mark.parametrize(
    "filter",
    [{"n": {"$gte": 997}}, {"in": {"minus": {"$lte": -997}}}, {"day": {"$gte": "2997-01-01", "$lt": "3"}}],
)
def test_a_rare_range_reads_only_its_matches(open_store, kind, filter, monkeypatch):
    store, loaded, load = open_store(kind), [], Values.load
    values = ({"n": n, "in": {"minus": -n}, "day": f"{2000 + n}-01-01"} for n in range(1000))
    store.batch([PutOp(("s",), str(value["n"]), value) for value in values])
    monkeypatch.setattr(Values, "load", lambda *given: loaded.append(given) or load(*given))
    assert sorted(item.key for item in store.search(("s",), filter=filter)) == ["997", "998", "999"]
    assert len(loaded) == 3


def test_a_match_is_found_behind_many_items_that_the_database_could_not_rule_out(open_store, kind):
    store = open_store(kind)
    store.put(("s",), "old", {"n": 2})
    store.batch([PutOp(("s",), str(number), {"n": 1}) for number in range(100)])
    assert [item.key for item in store.search(("s",), filter={"n": {"$gt": 1}}, limit=1)] == ["old"]
