"""What a run's steps are charged to. Budgets themselves are in `tests/usage`."""

import contextvars

from support.graphs import THREAD, chain, logs, one_node

from rotonda.cache.memory import InMemoryCache
from rotonda.types import CachePolicy
from rotonda.usage import Budget, report_usage


def test_a_cached_result_costs_no_step():
    graph = chain(a=logs("a")).add_node("b", logs("b"), cache_policy=CachePolicy()).add_edge("a", "b")
    graph = graph.compile(cache=InMemoryCache())
    assert graph.invoke({}) == graph.invoke({}, budget=Budget(steps=1))


def test_what_a_step_spent_is_stored_with_that_step(saver):
    def look(state):
        return {"value": saver.thread("t-1").spend["cost"]}

    graph = chain(pay=lambda _: report_usage(cost=0.25) and None, look=look).compile(saver)
    assert graph.invoke({}, THREAD)["value"] == 0.25


def test_work_that_outlives_a_run_is_not_held_to_its_budget(saver):
    left = []
    one_node(lambda _: left.append(contextvars.copy_context())).compile().invoke({}, budget=Budget(steps=1))
    later = one_node(logs("later")).compile(saver)
    assert left[0].run(later.invoke, {}, THREAD) == {"log": ["later"]}
