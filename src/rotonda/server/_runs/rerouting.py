"""What only an admin may do: leave a graph's edges, write past its input schema, or change what was approved.

Anyone else steers a run as the graph's own callers do, with input and answers.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rotonda import observe
from rotonda._base.diagnostics import listed
from rotonda.constants import END, START
from rotonda.errors import NotInHistoryError
from rotonda.observe._face import stored_shape
from rotonda.server._data import jsonify
from rotonda.server._data.schema import answers
from rotonda.server._data.table import Where
from rotonda.server._problems import Refusal
from rotonda.server._runs.bodies import Json
from rotonda.server._runs.graphs import Graph
from rotonda.server._runs.services import Services
from rotonda.server._runs.views import config_of
from rotonda.types import StateSnapshot

_PAGE = 50


def only_an_admin(deed: str, remedy: str) -> Refusal:
    return Refusal(403, f"Only an admin may {deed}. {remedy} Nothing was changed.")


def may_reroute(request: Json) -> bool:
    """Whether a request for a run has anything that `Point.vet_run` must look at."""
    command = request.get("command") or {}
    goes_on_with_any_graph = "assistant_id" in request and (command or request.get("input") is None)
    return bool(
        goes_on_with_any_graph or request.get("checkpoint") or command.get("goto") or command.get("update")
    )


class Point:
    """The checkpoint of a thread that a request acts on. Its methods block, and raise a `Refusal`."""

    def __init__(self, services: Services, graph: Graph, thread_id: str, address: Json | None) -> None:
        self._services, self._graph, self._thread_id = services, graph, thread_id
        address = address or {}
        places = address.get("checkpoint_map") or {}
        if address.get("checkpoint_ns") or any(places):
            raise only_an_admin("act inside a subgraph", "Name a checkpoint of the outermost graph.")
        thread = services.ledger.thread(thread_id)
        head = thread.head if thread else None
        self._id: str | None = address.get("checkpoint_id") or places.get("") or head
        self._is_head = self._id == head

    def vet_run(self, request: Json, run_id: str | None = None) -> Json:
        """The request as it is to be carried out."""
        command = self._vet_command(request.get("command") or {})
        request = {**request, "command": command or None}
        if request.get("input") is not None and not command:  # it starts again from START
            if not self._is_head and self._state().next:
                self._refuse_if_approved()
            return request
        self._refuse_other_graph()
        if command.get("update") or not self._is_head:
            self._refuse_if_approved(run_id)
        elif request.get("checkpoint") and self._is_approved():
            request["checkpoint"] = {}  # go on, since naming it would run its tasks anew
        return request

    def vet_edit(self, supersteps: Sequence[Sequence[Json]]) -> tuple[list[list[Json]], Json]:
        """The updates as they are to be applied, and where, even if a run gets to the thread first."""
        vetted = [[self._vet_update(update) for update in updates] for updates in supersteps]
        state, as_nodes = self._state(), {update.get("as_node") for updates in vetted for update in updates}
        self._refuse_other_graph()
        if as_nodes != {END} and (state.next or as_nodes != {START}):
            self._refuse_if_approved()
        if END in as_nodes and state.next and any(node.defer for node in self._graph.nodes.values()):
            raise only_an_admin("drop the tasks that a deferred node waits for", "Send new input instead.")
        would_repeat = self._is_head and any(task.result is not None for task in state.tasks)
        return vetted, {"checkpoint_id": self._id} if self._id and not would_repeat else {}

    def vet_copy(self) -> None:
        if self._state().next and self._is_approved():
            raise only_an_admin(
                "copy a thread that has yet to do what was approved", "Let its run end first."
            )

    def _vet_update(self, update: Json) -> Json:
        if update.get("as_node") not in (None, START, END):
            raise only_an_admin(f"write as the node {update['as_node']!r}", "Leave as_node out.")
        command = self._vet_command(update.get("command") or {})
        return {**update, "input": self._vet_writes(update.get("input")), "command": command or None}

    def _vet_command(self, command: Json) -> Json:
        goto = command.get("goto") or []
        if any(target != END for target in (goto if isinstance(goto, list) else [goto])):
            raise only_an_admin(f"send a run anywhere but {END!r}", "Give input, or an answer.")
        if isinstance(update := command.get("update"), list):
            return {**command, "update": [pair for pair in update if self._vet_writes({pair[0]: pair[1]})]}
        return {**command, "update": self._vet_writes(update)} if update else command

    def _vet_writes(self, values: Any) -> Any:
        """Clients send the whole state back, so what is outside the input schema may come unchanged."""
        plan = self._graph.plan
        if not isinstance(values, Mapping):
            return values
        private = [key for key in values if key in plan.keys.writable and key not in plan.input_keys]
        now = jsonify.plain(self._state().values) if private else {}
        if changed := [key for key in private if not isinstance(now, dict) or values[key] != now.get(key)]:
            raise only_an_admin(
                f"write {listed(changed)}, which the graph's input schema lacks", "Leave that out."
            )
        return {key: value for key, value in values.items() if key not in private}

    def _refuse_other_graph(self) -> None:
        """Its edges may lead straight to a node of the same name that this graph asks about first."""
        graphs = self._services.graphs
        try:
            shape = self._id and stored_shape(self._services.saver, self._thread_id, self._id)
        except NotInHistoryError as error:
            raise Refusal(404, str(error)) from None
        if (
            shape
            and shape["name"] in graphs
            and graphs.id_of(shape["name"]) != graphs.id_of(self._graph.name)
        ):
            raise only_an_admin(f"go on from {shape['name']!r} with another graph", "Send new input instead.")

    def _refuse_if_approved(self, run_id: str | None = None) -> None:
        accepted = Where(thread_id=self._thread_id).add("settled_at IS NULL AND run_id <> ?", run_id or "")
        if (self._is_head and answers.count(self._services.query, accepted)) or self._is_approved():
            raise only_an_admin(
                "edit or fork a run after one of its questions was decided",
                "Send new input, or fork at a checkpoint before the question, which is then asked again.",
            )

    def _is_approved(self) -> bool:
        """Whether a question was decided between the latest input and here."""
        first = None
        for first in self._way_back():
            if any(_is_decision(pause) for visit in first.visits for pause in visit.pauses):
                return True
            if first.source == "input":
                return False
        return first is not None and first.step > 0  # what came before was pruned, and may have been one

    def _way_back(self) -> Iterator[observe.TrailStep]:
        saver, at, before = self._services.saver, self._id, None
        while at or before:
            try:
                page = observe.trail(saver, self._thread_id, at, before=before, limit=_PAGE, subgraphs=False)
            except NotInHistoryError as error:
                raise Refusal(404, str(error)) from None
            yield from reversed(page.steps)
            at, before = None, page.earlier

    def _state(self) -> StateSnapshot:
        address = {} if self._is_head else {"checkpoint_id": self._id}
        return self._graph.get_state(config_of(self._thread_id, address))


def _is_decision(pause: observe.Pause) -> bool:
    is_sleep = isinstance(pause.question, dict) and [*pause.question] == ["sleep_until"]
    return pause.answered or (pause.expired and not is_sleep)
