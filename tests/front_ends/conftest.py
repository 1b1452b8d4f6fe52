"""Every test here runs on one process and on a fleet."""

import json
import uuid
from pathlib import Path

import pytest
from support.front_ends import example
from support.serving import Served

GRAPHS = Path(__file__).parent / "project" / "front_graphs.py"


@pytest.fixture(scope="package", params=["one process", "fleet"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("front-ends")
    (folder / "app.py").write_text(example("python"))
    graphs = {name: f"{GRAPHS}:{name}" for name in ("agent", "keeping", "desk", "twins", "payment", "eager")}
    (config := folder / "langgraph.json").write_text(
        json.dumps({"graphs": {**graphs, "chat": "./app.py:chat"}})
    )
    if request.param == "fleet":
        from support.fleets import cluster

        with cluster(folder, config=config) as fleet:
            worker, served = fleet.worker(), fleet.server()
            worker.ready()
            served.gates = folder
            yield served
    else:
        with Served(folder, "--config", str(config), env={"FLEET_FOLDER": str(folder)}) as served:
            served.gates = folder
            yield served


@pytest.fixture
def thread():
    return str(uuid.uuid4())
