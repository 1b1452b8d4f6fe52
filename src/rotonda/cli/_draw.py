"""`rotonda draw`."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rotonda.cli import _options as shared
from rotonda.cli._output import Refusal
from rotonda.cli._sources import existing, explained, graph_with_saver, load_graph, open_database
from rotonda.constants import END, START

if TYPE_CHECKING:
    from rotonda.graph._drawing import Graph
    from rotonda.observe import Trail

_BY_SUFFIX = {".mmd": "mermaid", ".mermaid": "mermaid", ".svg": "svg", ".png": "png", ".txt": "text"}


@click.command()
@click.argument("target", metavar="[GRAPH]", required=False)
@click.option(
    "--thread", metavar="ID", help="Highlight its path. With no GRAPH, draw the graph stored with it."
)
@click.option(
    "--format", "-f", type=click.Choice(["text", "mermaid", "svg", "png"]), help="[default: by --output]"
)
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="A .txt, .mmd, .svg or .png."
)
@click.option("--xray", is_flag=True, help="Open subgraphs. A stored graph always has them open.")
@shared.database_options
def draw(
    target: str | None,
    thread: str | None,
    format: str | None,
    output: Path | None,
    xray: bool,
    **database: Any,
) -> None:
    """Draw a graph, with a thread's path if asked."""
    format = format or (_BY_SUFFIX.get(output.suffix.lower()) if output else "text")
    if format is None:
        raise click.UsageError(f"End the file's name in {', '.join(_BY_SUFFIX)}, or give --format.")
    if format == "png" and not output and sys.stdout.isatty():
        raise click.UsageError("A PNG is not for a terminal. Give --output graph.png.")
    drawing, trail = _subject(target, thread, xray, database)
    path = [*_steps(trail, drawing.nodes, "")] if trail else []
    method = {"text": "draw_ascii", "mermaid": "draw_mermaid", "svg": "draw_svg", "png": "draw_png"}[format]
    with explained():
        picture = getattr(drawing, method)(highlight=path)
    data = picture if isinstance(picture, bytes) else (picture.rstrip("\n") + "\n").encode()
    if output is None:
        click.echo(data, nl=False)
        return
    try:
        output.write_bytes(data)
    except OSError as error:
        raise Refusal(f"{output} cannot be written: {error.strerror}.") from None


def _subject(target: str | None, thread: str | None, xray: bool, database: Any) -> tuple[Graph, Trail | None]:
    from rotonda.observe import trail
    from rotonda.observe._face import stored_shape

    if thread is None:
        if target is None:
            raise click.UsageError("Name a GRAPH, as in app:graph, or a --thread.")
        return load_graph(target).get_graph(xray=xray), None
    if target:
        with graph_with_saver(target, **database) as graph:
            existing(graph.checkpointer, thread)
            return graph.get_graph(xray=xray), trail(graph, thread, subgraphs=xray)
    with open_database(**database) as saver:
        existing(saver, thread)
        if (stored := stored_shape(saver, thread)) is None:
            raise Refusal(f"No graph is stored with thread {thread!r}. Name its GRAPH, as in app:graph.")
        return _from_json(stored["graph"]), trail(saver, thread)


def _from_json(data: dict[str, Any]) -> Graph:
    from rotonda.graph._drawing import Edge, Graph, Node

    nodes = [Node(n["id"], n["id"].rpartition(":")[2], None, n.get("metadata")) for n in data["nodes"]]
    edges = [
        Edge(e["source"], e["target"], e.get("data"), e.get("conditional", False)) for e in data["edges"]
    ]
    return Graph({node.id: node for node in nodes}, edges)


def _steps(trail: Trail, drawn: Collection[str], prefix: str) -> Iterator[list[str]]:
    """The ids of the nodes that ran, a step at a time. Those that the drawing lacks are left out."""
    from itertools import chain, zip_longest

    for step in trail.steps:
        branches: list[Any] = []
        for visit in step.visits:
            if visit.kind in ("node", "input") and visit.status != "scheduled":
                name = prefix + visit.node
                calls = [_steps(inner, drawn, f"{name}:") for inner in visit.subgraphs]
                branches.append([[name]] if name in drawn else chain(*calls))
        for together in zip_longest(*branches, fillvalue=()):
            yield [*chain(*together)]
        has_ended = step.visits and step.checkpoint_id and not step.next and step.visits[0].node != START
        if has_ended and prefix + END in drawn:
            yield [prefix + END]
