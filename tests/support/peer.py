import sys

import pytest

# For tests that import it in another process. conftest.py covers this one.
needs_langgraph = pytest.mark.skipif(sys.version_info < (3, 11), reason="LangGraph needs Python 3.11")
