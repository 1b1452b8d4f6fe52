import re
import struct
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables import graph as peer

from rotonda.constants import END, START
from rotonda.errors import MissingExtraError
from rotonda.graph._drawing import Edge, Graph, Node

AWKWARD = [
    "a b",
    "a_b",
    "éa",
    "\u0e9a",
    "数据",
    'say "hi"',
    "end",
    "<script>x</script>",
    "\\N",
    "&amp;",
    "a--b",
]
AWKWARD += ["%%{init: {}}%%", "direction TB", "**b**"]
UNPRINTABLE = {"a\nb": r"a\nb", "\x00\x1b[31m": r"\x00\x1b[31m", "\ud800": r"\ud800"}


def drawing(*edges):
    ids = dict.fromkeys(id for edge in edges for id in edge[:2])
    return Graph(
        {id: Node(id, id.rpartition(":")[2] if "{" not in id else id) for id in ids},
        [Edge(*e) for e in edges],
    )


def review():
    return drawing(
        (START, "draft"),
        ("draft", "check:review"),
        ("check:review", "draft", "needs work", True),
        ("check:review", "check:sign", None, True),
        ("check:sign", END),
    )


def awkward():
    return drawing(*[(START, name, name) for name in [*AWKWARD, *UNPRINTABLE]])


def svg_texts(svg):
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return [text.text.replace("\xa0", " ").strip() for text in texts]


def png_size(image):
    assert image.startswith(b"\x89PNG")
    return struct.unpack(">II", image[16:24])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"curve_style": peer.CurveStyle.BASIS, "node_colors": peer.NodeStyles(first="fill:#fdd")},
        {"frontmatter_config": {"title": "Review", "config": {"theme": "neutral"}}},
    ],
)
def test_mermaid_text_for_ordinary_names_is_langgraphs(options):
    ours = review()
    theirs = peer.Graph(
        {id: peer.Node(*node) for id, node in ours.nodes.items()}, [peer.Edge(*edge) for edge in ours.edges]
    )
    assert ours.draw_mermaid(**options) == theirs.draw_mermaid(**options)
    assert ours.to_json() == theirs.to_json()


@pytest.mark.parametrize("with_styles", [True, False])
def test_any_name_is_a_distinct_mermaid_node_whose_label_is_inert(with_styles):
    text = awkward().draw_mermaid(with_styles=with_styles)
    targets = re.findall(r"--> (.*);", text)
    assert len(set(targets)) == len(AWKWARD) + len(UNPRINTABLE)
    assert all(re.fullmatch(r"[\w\\]+(-\w+)*", id, re.ASCII) and id != "end" for id in targets)
    assert not re.search(r"<script|%%|\*\*|direction TB|[\x00\x1b\ud800]", text)
    assert '("say #34;hi#34;")' in text


def test_any_name_stays_text_in_svg_and_png():
    texts = svg_texts(awkward().draw_svg())
    assert sorted(texts) == sorted([START, *[*AWKWARD, *UNPRINTABLE.values()] * 2])
    assert min(png_size(awkward().draw_png())) > 100


def test_ascii_spells_out_control_characters_and_allows_for_wide_ones():
    assert drawing(("数据", "a\x1b")).draw_ascii().splitlines() == [
        "+------+",
        "| 数据 |",
        "+------+",
        "    |",
        "    v",
        "+-------+",
        "| a\\x1b |",
        "+-------+",
    ]


edges = st.tuples(st.sampled_from("abcdefg"), st.sampled_from("abcdefg"), st.sampled_from([None, "LABEL"]))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(edges, min_size=1, max_size=14))
def test_ascii_shows_every_node_edge_and_label(edges):
    graph = drawing(*edges)
    text = graph.draw_ascii()
    assert all(len(re.findall(rf"\| +{id} +\|", text)) == 1 for id in graph.nodes)
    assert text.count("v") + text.count("^") + text.count("(loops") == len(edges)
    assert text.count("LABEL") == sum(label is not None for *_, label in edges)


def test_a_highlighted_path_marks_nodes_and_edges_and_counts_visits():
    path = [START, "draft", "check:review", ["draft"]]
    mermaid = review().draw_mermaid(highlight=path)
    assert "draft(draft x2)" in mermaid and "linkStyle 0,1,2 " in mermaid
    assert re.findall(r"\tstyle (\S+)", mermaid) == [START, "draft", r"check\3areview"]
    assert "# draft x2 #" in review().draw_ascii(highlight=path)
    assert "draft x2" in svg_texts(review().draw_svg(highlight=path))
    with pytest.raises(ValueError, match=r"highlight names \['typo'\]"):
        review().draw_ascii(highlight=["typo"])


def test_a_png_is_returned_or_written(tmp_path):
    image = review().draw_mermaid_png(output_file_path=tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == image
    assert review().draw_png(tmp_path / "b.png") is None
    assert (tmp_path / "b.png").read_bytes() == image
    assert png_size(review().draw_mermaid_png(padding=30))[0] == pytest.approx(png_size(image)[0] + 40, abs=2)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("draw_mermaid_png", {"background_color": "#eee"}),
        ("draw_mermaid_png", {"node_colors": peer.NodeStyles(default="fill:#fdd")}),
        ("draw_mermaid_png", {"curve_style": peer.CurveStyle.LINEAR}),
        ("draw_mermaid_png", {"wrap_label_n_words": 1}),
        ("draw_mermaid_png", {"frontmatter_config": {"title": "Review"}}),
        ("draw_png", {"fontname": "monospace"}),
        ("draw_png", {"labels": {"nodes": {"draft": "Write it"}}}),
        ("draw_png", {"labels": {"edges": {"needs work": "no"}}}),
    ],
)
def test_each_option_changes_the_png(method, options):
    draw = getattr(review(), method)
    assert draw(**options) != draw()


def test_a_notebook_gets_a_picture_or_else_text(monkeypatch):
    assert "check" in svg_texts(review()._repr_mimebundle_()["image/svg+xml"])
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert review()._repr_mimebundle_(include=None) == {"text/plain": review().draw_ascii()}
    with pytest.raises(MissingExtraError, match="'draw' extra"):
        review().draw_mermaid_png()


def test_langchain_can_put_a_drawing_inside_its_own():
    class Inner(RunnableLambda):
        def get_graph(self, config=None):
            return drawing((START, "a"), ("a", "b"), ("b", END))

    chain = (RunnableLambda(str) | Inner(str) | RunnableLambda(len)).get_graph()
    assert [node.name for node in chain.nodes.values()][1:-1] == ["str", "a", "b", "len"]
    assert len(chain.edges) == 5


def test_drawing_needs_no_langchain():
    program = """
import sys
sys.modules["langchain_core"] = sys.modules["pydantic"] = None
from rotonda.graph._drawing import Graph
graph = Graph()
graph.add_edge(graph.add_node(None, "a"), graph.add_node(None, "b"))
graph.draw_mermaid(), graph.draw_png(), graph.to_json(), graph.print_ascii()
"""
    assert "| b |" in subprocess.check_output([sys.executable, "-c", program], text=True)
