import gc
import sys

import pytest

pytest_plugins = ["support.tiers"]

NEED_PYTHON_311 = ("deepagents", "langchain", "langgraph")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the libraries that the tests import


class SkipOnImport:
    """The tested releases of these packages need Python 3.11, so on 3.10 a test that imports one is skipped."""

    def find_spec(self, name, path=None, target=None):
        asked_by = sys._getframe(1)
        while asked_by.f_globals["__name__"].startswith(("importlib", "_frozen_importlib")):
            asked_by = asked_by.f_back
        if name in NEED_PYTHON_311 and asked_by.f_code.co_filename.startswith(TESTS):
            pytest.skip(f"{name} needs Python 3.11", allow_module_level=True)


TESTS = __file__.removesuffix("conftest.py")
if sys.version_info < (3, 11):
    sys.meta_path.append(SkipOnImport())
