import warnings

import pytest

from rotonda.errors import RotondaWarning

pytest.register_assert_rewrite("differential.guides", "differential.rules")


@pytest.fixture(autouse=True)
def programs_may_be_suspicious():
    warnings.simplefilter("ignore", RotondaWarning)
