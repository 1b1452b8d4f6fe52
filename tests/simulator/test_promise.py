"""A brief run of the simulator, with every feature."""

import asyncio

import pytest
from support.tiers import fewer_if_quick

from simulator import shapes
from simulator.search import explain, search


@pytest.mark.parametrize("first", range(0, 4000, 1000))
def test_nothing_is_lost_doubled_or_done_unapproved(first):
    for trial in search(range(first, first + fewer_if_quick(1000), 5)):  # a few histories of each program
        if trial.verdict.violations:
            pytest.fail(explain(trial, trial.verdict.violations[0].kind), pytrace=False)


@pytest.mark.filterwarnings("ignore::rotonda.errors.RotondaWarning")  # joins that stay half met
def test_an_eager_graph_has_one_result_whatever_its_timing():
    compared_with_steps, failures = asyncio.run(shapes.check_all([*range(60), 277, 5039, 5223, 7610]))
    assert (compared_with_steps > 5, failures) == (True, [])


def test_the_histories_that_a_long_search_found_to_fail():
    """A bare answer that covers an edit, then a crash; calls that overtake a model, or each other."""
    assert [trial.verdict.violations for trial in search([1998, 7335, 33754])] == [[], [], []]
