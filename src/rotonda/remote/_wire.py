"""The protocol's JSON, to and from the library's values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import httpx
import msgspec
from httpx_sse import ServerSentEvent

from rotonda._secrets import MASK, masked_keys, unmask
from rotonda.constants import INTERRUPT
from rotonda.graph._drawing import Edge, Graph, Node
from rotonda.types import Command, Interrupt, PregelTask, Send, StateSnapshot

_PLAIN = (str, int, float, bool, type(None))
_LOCAL_KEYS = ("__", "checkpoint_", "langgraph_", "thread_id")


class RemoteException(Exception):
    """The run failed on the server. `args[0]` has the error's type and message."""


def _simpler(value: Any) -> Any:
    if isinstance(value, Send):
        return {"node": value.node, "input": value.arg}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    raise TypeError(f"A {type(value).__name__} cannot be sent to a remote graph. Pass what JSON can hold.")


encode = msgspec.json.Encoder(enc_hook=_simpler).encode


def checked(reply: httpx.Response) -> httpx.Response:
    if not reply.is_success:
        message = f"{reply.request.method} {reply.url.path} got {reply.status_code}: {reply.text[:1000]}"
        raise httpx.HTTPStatusError(message, request=reply.request, response=reply)
    return reply


def run_body(input: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    sent = {key: config[key] for key in ("tags", "recursion_limit", "max_concurrency") if key in config}
    sent.update((part, _portable(config.get(part, {}))) for part in ("configurable", "metadata"))
    if isinstance(input, Command):
        return {
            "command": {"resume": input.resume, "update": input.update, "goto": input.goto},
            "config": sent,
        }
    return {"input": input, "config": sent}


def _portable(values: Mapping[str, Any]) -> dict[str, Any]:
    """Clients, callbacks and the like mean nothing in another process."""
    return {
        key: value for key, value in values.items() if not key.startswith(_LOCAL_KEYS) and _is_json(value)
    }


def _is_json(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    return isinstance(value, _PLAIN)


def checkpoint_in(config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    given = (config or {}).get("configurable", {})
    return {
        key: given[key] for key in ("checkpoint_id", "checkpoint_ns", "checkpoint_map") if given.get(key)
    } or None


def _pauses(found: Any) -> tuple[Interrupt, ...]:
    return tuple(
        Interrupt(each["value"], each["id"], response_schema=each.get("response_schema"))
        for each in found or ()
    )


def result(values: Any) -> Any:
    if isinstance(values, dict) and "__error__" in values:
        raise RemoteException(values["__error__"])
    if isinstance(values, dict) and INTERRUPT in values:
        return {**values, INTERRUPT: list(_pauses(values[INTERRUPT]))}
    return values


def as_update(values: Any, sent: Any) -> Any:
    """A result for the graph around a node, which keeps its own values of the keys that the server masked."""
    if not (isinstance(values, dict) and (keys := masked_keys(values))):
        return values
    shown = {key: value for key, value in values.items() if value != MASK}
    return unmask(shown, msgspec.json.decode(encode(sent)), keys, lambda key: None)


def snapshot(state: Mapping[str, Any]) -> StateSnapshot:
    def config(checkpoint: Any) -> Any:
        return checkpoint and {"configurable": checkpoint}

    tasks = tuple(
        PregelTask(
            task["id"],
            task["name"],
            tuple(task.get("path") or ()),
            task["error"],
            _pauses(task["interrupts"]),
            snapshot(task["state"]) if task["state"] else config(task["checkpoint"]),
            task.get("result"),
        )
        for task in state["tasks"]
    )
    return StateSnapshot(
        state["values"],
        tuple(state["next"]),
        config(state["checkpoint"]),
        state["metadata"],
        state["created_at"],
        config(state["parent_checkpoint"]),
        tasks,
        _pauses(state.get("interrupts")),
    )


def drawing(shape: Mapping[str, Any]) -> Graph:
    graph = Graph()
    for node in shape["nodes"]:
        graph.nodes[node["id"]] = Node(node["id"], node["id"], node.get("data"), node.get("metadata"))
    for edge in shape["edges"]:
        graph.edges.append(
            Edge(edge["source"], edge["target"], edge.get("data"), edge.get("conditional", False))
        )
    return graph


class PartReader:
    """Takes server-sent events, and gives what a local `stream` would yield."""

    def __init__(self, one_mode: bool, subgraphs: bool, version: str) -> None:
        self._one_mode, self._subgraphs, self._version = one_mode, subgraphs, version

    def parts(self, event: ServerSentEvent) -> Iterator[Any]:
        if event.event == "error":
            raise RemoteException(event.json())
        if event.event == "gap":
            message = "The stream was read too slowly. The run goes on."
            raise RemoteException({"error": "EventsLost", "message": message})
        if event.data and event.event not in ("metadata", "end"):  # a heartbeat has no data
            yield self._part(event.event, event.json())

    def _part(self, name: str, data: Any) -> Any:
        mode, *path = name.split("|")
        data = tuple(data) if mode == "messages" else result(data) if mode in ("values", "updates") else data
        if self._version == "v2":
            part = {"type": mode, "ns": tuple(path), "data": data}
            has_pauses = mode == "values" and isinstance(data, dict)
            return {**part, "interrupts": tuple(data.pop(INTERRUPT, ()))} if has_pauses else part
        if self._subgraphs:
            return (tuple(path), data) if self._one_mode else (tuple(path), mode, data)
        return data if self._one_mode else (mode, data)
