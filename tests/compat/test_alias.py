"""The alias and the three ways to turn it on. It changes a whole process, so each test has its own."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from support.peer import needs_langgraph

from rotonda.compat import _names

ON_ROTONDA = "from langgraph.types import Command; assert Command.__module__.startswith('rotonda')"


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)


def under_the_alias(code):
    done = python("-c", "import rotonda.compat; rotonda.compat.install()\n" + dedent(code))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_names_are_rotondas_own_and_nothing_of_langgraph_is_loaded():
    under_the_alias("""
        import sys, langgraph.checkpoint.sqlite.aio, langgraph_sdk, rotonda.checkpoint.sqlite.aio, rotonda.prebuilt
        from langgraph.types import *
        from langgraph import graph
        from rotonda.compat import _names

        rotonda.compat.install()
        assert Command is rotonda.types.Command and issubclass(graph.StateGraph, rotonda.graph.StateGraph)
        assert langgraph.checkpoint.sqlite.aio.AsyncSqliteSaver is rotonda.checkpoint.sqlite.aio.AsyncSqliteSaver
        for module, names in [*_names.ALIAS_ONLY.items(), *_names.IMPORT_ONLY.items()]:
            exec(f"from langgraph.{module} import {', '.join(names)}")
        assert not hasattr(rotonda.prebuilt, "ToolCallTransformer")
        assert {m.__spec__.origin for n, m in sys.modules.items() if n.split(".")[0] == "langgraph"} == {"rotonda"}
        assert "langgraph_sdk" in langgraph_sdk.__file__
    """)


def test_a_name_can_be_taken_from_a_module_that_merely_imports_it():
    under_the_alias("""
        import langchain_core.runnables.config as theirs, langgraph.graph, langgraph.runtime, rotonda.types
        from langgraph.config import var_child_runnable_config
        from langgraph.graph.state import Command, RunnableConfig, StateGraph
        from langgraph.prebuilt import interrupt
        from langgraph.prebuilt.chat_agent_executor import ToolNode, StateGraph as borrowed
        from langgraph.runtime import CONFIG_KEY_RUNTIME

        assert (var_child_runnable_config, RunnableConfig) == (theirs.var_child_runnable_config, theirs.RunnableConfig)
        assert Command is rotonda.types.Command and borrowed is StateGraph and CONFIG_KEY_RUNTIME == "__pregel_runtime"
        assert interrupt.__name__ == "langgraph.prebuilt.interrupt"
        assert not hasattr(langgraph, "StateGraph") and not hasattr(langgraph.runtime, "Nothing")
    """)


@needs_langgraph
def test_what_rotonda_lacks_says_so():
    printed = under_the_alias("""
        import langgraph.graph
        assert not hasattr(langgraph.graph, "Graph")
        modules = ["import langgraph.pregel.debug", "import langgraph.engine"]
        for line in ["from langgraph.graph import Graph", *modules]:
            try:
                exec(line)
            except ImportError as error:
                print(error)

        from langgraph.stream import StreamTransformer
        assert not isinstance(1, StreamTransformer)
        try:
            StreamTransformer("agent")
        except NotImplementedError as error:
            print(error)

        from langchain.agents import create_agent
        from langchain_core.language_models import FakeListChatModel
        try:
            create_agent(FakeListChatModel(responses=["hi"])).stream_events({"messages": []}, version="v3")
        except NotImplementedError as error:
            print("refused v3")
    """)
    assert [line.split(". ")[0] for line in printed.splitlines()] == [
        "Rotonda does not offer langgraph.graph.Graph",
        "Rotonda does not offer the module langgraph.pregel.debug",
        "Rotonda does not offer the module langgraph.engine",
        "Rotonda does not offer langgraph.stream.StreamTransformer",
        "refused v3",
    ]


def test_it_works_where_langgraph_is_not_installed():
    under_the_alias(f"""
        import sys, rotonda.types
        sys.path[:] = [folder for folder in sys.path if "site-packages" not in folder]
        {ON_ROTONDA}
    """)


@needs_langgraph
def test_it_is_off_by_default_and_refuses_to_come_second():
    done = python("-c", "import rotonda.compat, langgraph.constants; rotonda.compat.install()")
    assert "RuntimeError: LangGraph has already been imported" in done.stderr


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "app.main"]])
def test_exec_runs_a_program_as_python_would(tmp_path, program):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "sibling.py").write_text(ON_ROTONDA)
    (tmp_path / "app" / "main.py").write_text(
        "import sys\n__import__('app.sibling' if __package__ else 'sibling')\n"
        "print(__name__, sys.argv[1:])\nsys.exit(7)"
    )
    done = python("-m", "rotonda", "exec", *program, "--help", "-m", "--", "x", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "__main__ ['--help', '-m', '--', 'x']\n"), done.stderr


@pytest.mark.parametrize("program", [["nothing.py"], ["-m", "nothing"]])
def test_exec_names_a_program_that_is_not_there(tmp_path, program):
    done = python("-m", "rotonda", "exec", *program, cwd=tmp_path)
    assert done.returncode == 2 and "nothing" in done.stderr and "Traceback" not in done.stderr


@needs_langgraph
def test_the_pytest_option_comes_before_conftest(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the others take seconds to load
    (tmp_path / "conftest.py").write_text(ON_ROTONDA)
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    assert python("-m", "pytest", "-p", "rotonda", "--rotonda", cwd=tmp_path).returncode == 0
    assert "AssertionError" in python("-m", "pytest", "-p", "rotonda", cwd=tmp_path).stderr


def test_the_manual_lists_each_name_that_only_imports():
    manual = (Path(__file__).parents[2] / "docs" / "from-langgraph.md").read_text()
    assert [
        name for names in _names.IMPORT_ONLY.values() for name in names if f"`{name}`" not in manual
    ] == []


def test_another_distributions_saver_and_store_load(tmp_path):
    package = tmp_path / "langgraph" / "checkpoint" / "acme"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from langgraph.checkpoint.acme.saver import AcmeSaver")
    (package / "saver.py").write_text(
        "from langgraph.checkpoint.base import BaseCheckpointSaver\nclass AcmeSaver(BaseCheckpointSaver[str]): ..."
    )
    (tmp_path / "langgraph" / "store").mkdir()
    (tmp_path / "langgraph" / "store" / "acme.py").write_text("from langgraph.store.base import BaseStore")
    printed = under_the_alias(f"""
        import sys
        sys.path.append({str(tmp_path)!r})
        from langgraph.checkpoint.acme import AcmeSaver
        from langgraph.checkpoint.base import BaseCheckpointSaver
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import StateGraph
        from langgraph.store import acme

        assert acme.BaseStore.__module__.startswith("rotonda") and isinstance(InMemorySaver(), BaseCheckpointSaver)
        for line in ["StateGraph(dict).add_node(str).set_entry_point('str').compile(AcmeSaver())",
                     "import langgraph.checkpoint.absent"]:
            try:
                exec(line)
            except (TypeError, ImportError) as error:
                print(error)
    """)
    assert "AcmeSaver lacks put, put_writes, get_tuple" in printed
    assert "No module named 'langgraph.checkpoint.absent'" in printed
