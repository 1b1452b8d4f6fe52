"""A group of commands that imports only the one that runs."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import click


class LazyCommand(NamedTuple):
    target: str  # "module:attribute"
    summary: str

    def load(self) -> click.Command:
        module, _, attribute = self.target.partition(":")
        command: click.Command = getattr(import_module(module), attribute)
        return command


class LazyGroup(click.Group):
    """Lists, suggests and completes its commands from stand-ins that have only a name and a summary."""

    def __init__(self, *, lazy: Mapping[str, LazyCommand], **kwargs: Any) -> None:
        stand_ins = [click.Command(name, short_help=command.summary) for name, command in lazy.items()]
        super().__init__(commands=stand_ins, **kwargs)
        self.lazy = lazy

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, self.lazy[name].load() if name and name in self.lazy else command, rest
