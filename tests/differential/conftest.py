import pytest

pytest.register_assert_rewrite("differential.guides", "differential.rules")
