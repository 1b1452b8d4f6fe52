"""A server says which unfinished threads its graphs cannot continue."""

from fastapi.testclient import TestClient
from support.graphs import asks, chain
from support.serving import until

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.server import create_app
from rotonda.server._runs import stranded


def test_one_warning_for_each_graph_that_strands_some_of_its_newest_threads(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(stranded, "_MOST_CHECKED", 3)
    old, new = chain(approve=asks("pay")), chain(sign_off=asks("pay"))
    with SqliteSaver(tmp_path / "runs.db") as saver:
        for number, builder in enumerate([old, old, old, new]):
            builder.compile(saver, name="refunds").invoke({}, {"thread_id": f"r-{number}"})
        old.compile(saver, name="orders").invoke({}, {"thread_id": "o"})
        with TestClient(create_app({"orders": old, "refunds": new}, db=saver)):
            until(lambda: "cannot continue" in caplog.text)
    [said] = [message for message in caplog.messages if "cannot continue" in message]
    assert "'refunds' cannot continue 2 of its 3 newest unfinished threads, such as 'r-2'" in said
    assert "'approve'" in said and "rotonda check refunds=MODULE:GRAPH --threads" in said
