"""Generated graphs and calls give the same on both libraries, apart from the rules in `rules.py`.

`ROTONDA_GRAPHS=20000 pytest tests/differential/test_generated_graphs.py -s` compares that many, half of them
sync and half async, and prints how often each rule applied.
"""

import os
from collections import Counter

import pytest
from differential.cases import cases
from differential.lockstep import compare
from hypothesis import HealthCheck, given, seed, settings
from support.tiers import fewer_if_quick

GRAPHS = int(os.environ.get("ROTONDA_GRAPHS", fewer_if_quick(180)))


@pytest.mark.timeout(120 + GRAPHS)
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_both_libraries_agree(is_async):
    tally = Counter()

    @seed(int(is_async))
    @settings(max_examples=GRAPHS // 2, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(cases())
    def agree(case):
        tally.update(compare(case, is_async), graphs=1)

    agree()
    print(dict(tally.most_common()))
    assert tally["calls"] > 2 * tally["graphs"]  # the rules must not end most scripts early
