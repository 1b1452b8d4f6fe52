"""Finding a project's graphs and settings: from `module:graph` targets, or from its langgraph.json."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rotonda._base import targets
from rotonda._base.optional import require
from rotonda.server._settings import ROUTE_GROUPS

CONFIG_FILE = "langgraph.json"

_EVERYTHING = None
_SUPPORTED: dict[str, Any] = {
    **dict.fromkeys(("$schema", "graphs", "dependencies", "env"), _EVERYTHING),
    "store": {"index": _EVERYTHING, "ttl": dict.fromkeys(("default_ttl", "refresh_on_read"))},
    "checkpointer": {"ttl": dict.fromkeys(("default_ttl", "strategy"))},
    "auth": dict.fromkeys(("path", "disable_studio_auth")),
    "http": {
        "cors": {"allow_origins": _EVERYTHING},
        "configurable_headers": dict.fromkeys(("includes", "excludes", "include", "exclude")),
        **dict.fromkeys(("app", "enable_custom_route_auth", "middleware_order", "mount_prefix")),
        **dict.fromkeys(f"disable_{name}" for name in (*ROUTE_GROUPS, "a2a", "ui")),
    },
}


class ProjectError(ValueError):
    """The project cannot be served as it is described."""


@dataclass
class Project:
    graphs: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # for `Settings`
    unsupported: list[str] = field(default_factory=list)  # keys of the config file that have no effect


def load_project(targets: Sequence[str] = (), config: str | os.PathLike[str] | None = None) -> Project:
    """A target is `[id=]module:name` or `[id=]file.py:name`. With neither argument, the folder's config is read."""
    from rotonda import compat
    from rotonda.server._http import loopback

    compat.install()
    loopback.install()
    project = _from_config(Path(config or CONFIG_FILE).resolve()) if config or not targets else Project()
    for target in targets:
        graph_id, _, source = target.rpartition("=")
        graph_id = graph_id or source.rpartition(":")[2]
        if graph_id in project.graphs:
            raise ProjectError(f"Two graphs are called {graph_id!r}. Name one, as in other={source}.")
        project.graphs[graph_id] = load_object(source, Path.cwd())
    for graph_id in project.graphs:
        if not graph_id or "/" in graph_id:
            raise ProjectError(f"A graph's id is part of URLs, so it cannot be {graph_id!r}.")
    project.settings.update(from_environment())
    return project


def from_environment() -> dict[str, Any]:
    """Secrets come only from here, never from a flag, which any user of the machine can see."""
    keys = [*os.environ.get("ROTONDA_ENCRYPTION_KEY", "").split(","), os.environ.get("LANGGRAPH_AES_KEY", "")]
    found = {
        "admin_key": os.environ.get("ROTONDA_ADMIN_KEY"),
        "webhook_secret": os.environ.get("ROTONDA_WEBHOOK_SECRET"),
        "encryption_keys": [key for key in keys if key],
    }
    return {name: value for name, value in found.items() if value}


def _from_config(path: Path) -> Project:
    try:
        config = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise ProjectError(f"There is no {path}. Name a graph, as in `rotonda serve app:graph`.") from None
    except (OSError, ValueError) as error:
        raise ProjectError(f"{path} cannot be read: {error}") from None
    if not isinstance(config, dict) or not isinstance(config.get("graphs"), dict):
        raise ProjectError(f'{path} needs "graphs", as in {{"graphs": {{"agent": "./app.py:graph"}}}}.')
    project, folder = Project(unsupported=[*_unsupported(config, _SUPPORTED)]), path.parent
    if "encryption" in config:
        raise ProjectError(
            f"{path} has 'encryption', which Rotonda does not apply, so the server would be less protected than "
            "you expect. Remove it, and set ROTONDA_ENCRYPTION_KEY instead."
        )
    _load_environment(config.get("env"), folder)
    for dependency in config.get("dependencies", ()):
        for place in (folder / dependency / "src", folder / dependency):
            if place.is_dir():
                targets.look_in(place)
    for graph_id, source in config["graphs"].items():
        project.graphs[graph_id] = load_object(
            source.get("path") if isinstance(source, dict) else source, folder
        )
    store = config.get("store", {})
    if index := store.get("index"):
        is_code = ".py:" in str(index.get("embed"))
        project.settings["store_index"] = (
            {**index, "embed": load_object(index["embed"], folder)} if is_code else index
        )
    project.settings["store_ttl"] = store.get("ttl")
    project.settings["thread_ttl"] = config.get("checkpointer", {}).get("ttl")
    if "auth" in config:
        if not config["auth"].get("path"):
            raise ProjectError(f""""auth" in {path} needs a path, as in {{"path": "./auth.py:auth"}}.""")
        project.settings["auth"] = load_object(config["auth"]["path"], folder)
        if project.settings["auth"] is None:
            raise ProjectError(f"{config['auth']['path']} is None, so nobody could be signed in.")
    project.settings.update(_http_settings(config.get("http", {}), folder))
    return project


def _http_settings(http: dict[str, Any], folder: Path) -> dict[str, Any]:
    if (order := http.get("middleware_order")) not in (None, "auth_first", "middleware_first"):
        raise ProjectError(f"http.middleware_order is 'auth_first' or 'middleware_first', not {order!r}.")
    headers = http.get("configurable_headers", {})
    return {
        "allowed_origins": http.get("cors", {}).get("allow_origins", ()),
        "app": load_object(http["app"], folder) if http.get("app") else None,
        "guard_app_routes": bool(http.get("enable_custom_route_auth")),
        "auth_first": order == "auth_first",
        "mount_prefix": http.get("mount_prefix"),
        "disabled": [name for name in ROUTE_GROUPS if http.get(f"disable_{name}")],
        "passed_headers": headers.get("includes", headers.get("include", ["x-*"] if headers else ())) or (),
        "withheld_headers": headers.get("excludes") or headers.get("exclude") or (),
    }


def _unsupported(config: Any, supported: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    if not isinstance(config, dict):
        raise ProjectError(f"{prefix[:-1]!r} in the config file must be an object.")
    for key, value in config.items():
        if key not in supported:
            yield prefix + key
        elif supported[key] is not _EVERYTHING:
            yield from _unsupported(value, supported[key], f"{prefix}{key}.")


def _load_environment(env: Any, folder: Path) -> None:
    """What is set already wins, so that a deployment can override the file."""
    if isinstance(env, str):
        env = require("dotenv", "server", "An env file").dotenv_values(folder / env)
    for name, value in (env or {}).items():
        if value is not None:
            os.environ.setdefault(name, str(value))


def load_object(source: Any, folder: Path) -> Any:
    try:
        return targets.load_object(str(source), folder)
    except targets.TargetError as error:
        raise ProjectError(str(error)) from None
