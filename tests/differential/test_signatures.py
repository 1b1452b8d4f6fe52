"""Each public name that LangGraph has too takes the same parameters and has the same attributes."""

import dis
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import rotonda
from rotonda.graph._calls import Options
from rotonda.remote import _options as remote_options

# `docs/differences.md` lists these.
NOT_OFFERED = {
    *("attach_branch", "attach_edge", "attach_node", "cache_policy", "retry_policy"),
    *("stream_eager", "from_ns", "with_allowlist", "cursor", "lock", "pipe", "supports_pipeline"),
    *("get_transcript", "get_delta_channel_history", "aget_transcript", "aget_delta_channel_history"),
}
REFUSED = ("stream_events",)  # it only raises
ONLY_RAISE_REMOTELY = ("bulk_update_state", "abulk_update_state", "astream_events")  # in LangGraph
OTHER_DEFAULTS = {"RedisCache": "prefix"}
OTHER_PARAMETERS = {
    ("CompiledStateGraph", "schema_to_mapper"),  # only compile() calls the constructor
    *(("Pregel", name) for name in ("trigger_to_nodes", "node_error_handler_map", "stream_transformers")),
    ("InMemoryCache.set", "keys"),  # `pairs`, as on every other cache of both libraries
    ("InMemoryCache.aset", "keys"),
}


def shared_names():
    """Both libraries' object for each name, under the first module that has it."""
    found = {}
    for module in pkgutil.walk_packages(rotonda.__path__, "rotonda."):
        if "._" in module.name:
            continue
        try:
            theirs = import_module(module.name.replace("rotonda", "langgraph"))
        except ImportError:
            continue
        ours = import_module(module.name)
        for name in getattr(ours, "__all__", ()):
            if callable(getattr(theirs, name, None)):
                found.setdefault(name, (getattr(theirs, name), getattr(ours, name)))
    return found


SHARED = shared_names()


def parameters(function):
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # a type alias, or built in
        return {}
    found = {name: given for name, given in signature.parameters.items() if name not in ("self", "cls")}
    if unpacked := re.search(r"Unpack\[(\w*Options)\]", str(signature)):
        only, options = inspect.Parameter.KEYWORD_ONLY, getattr(remote_options, unpacked[1], Options)
        found |= {name: inspect.Parameter(name, only, default=...) for name in options.__annotations__}
    return found


def mismatches(label, theirs, ours):
    offered = parameters(ours)
    for position, (name, wanted) in enumerate(parameters(theirs).items()):
        if wanted.kind in (wanted.VAR_POSITIONAL, wanted.VAR_KEYWORD) or name[0] == "_":
            continue
        if name not in offered:
            if (label, name) not in OTHER_PARAMETERS:
                yield f"{label} lacks {name}="
        elif wanted.kind is not wanted.KEYWORD_ONLY and not _is_positional(offered, name, position):
            yield f"{label} does not take {name} at position {position}"
        elif not _same_default(wanted.default, offered[name].default) and OTHER_DEFAULTS.get(label) != name:
            yield f"{label} has {name}={offered[name].default!r} for {wanted.default!r}"


def _is_positional(offered, name, position):
    return [*offered].index(name) == position and offered[name].kind is not inspect.Parameter.KEYWORD_ONLY


def _same_default(wanted, offered):
    """Functions and markers are each library's own, so for those it is enough that there is a default."""
    if wanted is inspect.Parameter.empty:
        return True
    if offered is ... or not isinstance(wanted, (str, int, float, tuple, type(None))):
        return offered is not inspect.Parameter.empty
    return wanted == offered


def attributes(kind):
    """Those of the class, and those that it declares for its instances or sets on them."""
    names = set(dir(kind))
    for base in kind.__mro__:
        names.update(getattr(base, "__annotations__", ()))
        if inspect.isfunction(init := vars(base).get("__init__")):
            names.update(step.argval for step in dis.get_instructions(init) if step.opname == "STORE_ATTR")
    return names


def _is_langchains(method):
    """Both libraries hand such a call to LangChain's own method."""
    return (getattr(method, "__module__", None) or "").startswith("langchain_core")


def test_the_comparison_covers_the_api():
    assert len(SHARED) > 90
    assert "RemoteGraph" in SHARED
    assert {"StateGraph", "CompiledStateGraph", "Command", "ToolNode", "SqliteSaver", "task"} <= SHARED.keys()


@pytest.mark.parametrize("name", SHARED)
def test_it_is_used_in_the_same_way(name):
    theirs, ours = SHARED[name]
    problems = list(mismatches(name, theirs, ours))
    is_class = isinstance(theirs, type) and isinstance(ours, type)
    offered = attributes(ours) if is_class else set()
    for member in dir(theirs) if is_class else ():
        if member[0] == "_" or (member in REFUSED and name.endswith(("Graph", "Pregel"))):
            continue
        if name == "RemoteGraph" and (member in ONLY_RAISE_REMOTELY or member not in vars(theirs)):
            continue  # what it inherits is LangChain's Runnable, which ours is not
        if member not in offered:
            is_sql = member.endswith(("_SQL", "MIGRATIONS"))
            problems += [] if is_sql or member in NOT_OFFERED else [f"{name} lacks .{member}"]
        elif inspect.isroutine(method := getattr(theirs, member)) and not _is_langchains(method):
            problems += mismatches(f"{name}.{member}", method, getattr(ours, member, None))
    assert problems == []


def test_what_is_not_offered_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "differences.md").read_text(encoding="utf-8")
    assert [name for name in NOT_OFFERED if f"`{name}`" not in page and f"`{name[1:]}`" not in page] == []
