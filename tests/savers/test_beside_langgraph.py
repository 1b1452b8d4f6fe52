"""A database that LangGraph also writes to."""

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from support.journals import save, states

from rotonda.checkpoint import open_saver
from rotonda.checkpoint._ledger import ledger_of
from rotonda.errors import StorageError


@pytest.mark.parametrize("theirs", [SqliteSaver, PostgresSaver])
def test_a_thread_only_in_langgraphs_tables_names_the_importer(theirs, request, tmp_path):
    url = str(tmp_path / "runs.db") if theirs is SqliteSaver else request.getfixturevalue("postgres").url
    config = {"configurable": {"thread_id": "old"}}
    with theirs.from_conn_string(url) as saver:
        saver.setup()
        StateGraph(dict).add_node("a", lambda state: state).add_edge(START, "a").compile(saver).invoke(
            {}, config
        )

    with open_saver(url) as saver:
        ledger = ledger_of(saver)
        for use in (
            ledger.try_lease,
            ledger.thread,
            lambda _: saver.get(config),
            lambda _: list(saver.list(config)),
        ):
            with pytest.raises(StorageError, match=r"thread 'old'.*rotonda import"):
                use("old")
        assert ledger.backend.thread("old") is None
        save(saver, {"n": 1}, thread_id="new")
        assert states(saver, "new") == [{"n": 1}]
