"""Carrying out writes: one by itself, or those of many runs in one transaction."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Protocol, TypeAlias

from rotonda.checkpoint.backend import Backend, Commit

# A write yields at most one commit. It is resumed once that is stored, or else is thrown the reason, and raises.
Writing: TypeAlias = Generator[Commit, None, None]


class Fenced(Exception):
    """The thread's row no longer has the commit's token."""


class Sharing(Protocol):
    """A back end that has one writer at a time, so that commits gain by being made together."""

    def commit_all(self, commits: Sequence[Commit]) -> Sequence[bool | Exception]: ...


def write(backend: Backend, writing: Writing) -> None:
    try:
        for commit in writing:
            if not backend.commit(commit):
                raise Fenced
    except BaseException as error:
        writing.throw(error)


def write_together(backend: Sharing, writings: Sequence[Writing]) -> dict[Writing, BaseException]:
    """Returns the error of each write that failed. No two may be of the same journal."""
    errors: dict[Writing, BaseException] = {}
    commits: dict[Writing, Commit] = {}
    for writing in writings:
        try:
            if commit := next(writing, None):
                commits[writing] = commit
        except BaseException as error:
            errors[writing] = error
    try:
        outcomes = backend.commit_all([*commits.values()])
    except Exception as error:
        outcomes = [error] * len(commits)
    for writing, outcome in zip(commits, outcomes, strict=True):
        try:
            if outcome is True:
                next(writing, None)
            else:
                writing.throw(outcome or Fenced())
        except BaseException as error:
            errors[writing] = error
    return errors
