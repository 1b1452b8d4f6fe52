"""Runs, from their acceptance to their end, with no HTTP. `__all__` is all that the fleet may use of the server."""

from rotonda.server._auth.access import Reach
from rotonda.server._data import jsonify
from rotonda.server._data.schema import ACTIVE, Cron, Run, assistants, crons, runs
from rotonda.server._data.table import Table, Where
from rotonda.server._limits import Limit, Limits
from rotonda.server._problems import Refusal
from rotonda.server._project import from_environment
from rotonda.server._runs import accepting, executing, priorities, schedules, states, suspects, views
from rotonda.server._runs.assistant_lookup import add_default_assistants, default_assistant_id
from rotonda.server._runs.bodies import RunCreate
from rotonda.server._runs.dispatch import FROM_THE_START, Event
from rotonda.server._runs.event_log import EventLog, gap
from rotonda.server._runs.graph_loop import GraphLoop
from rotonda.server._runs.graphs import Graph
from rotonda.server._runs.results import result_of
from rotonda.server._runs.services import Services, log

__all__ = [
    "ACTIVE",
    "FROM_THE_START",
    "Cron",
    "Event",
    "EventLog",
    "Graph",
    "GraphLoop",
    "Limit",
    "Limits",
    "Reach",
    "Refusal",
    "Run",
    "RunCreate",
    "Services",
    "Table",
    "Where",
    "accepting",
    "add_default_assistants",
    "assistants",
    "crons",
    "default_assistant_id",
    "executing",
    "from_environment",
    "gap",
    "jsonify",
    "log",
    "priorities",
    "result_of",
    "runs",
    "schedules",
    "states",
    "suspects",
    "views",
]
