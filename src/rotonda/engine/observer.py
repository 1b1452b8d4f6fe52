"""How streams, tracers and budgets attach to a run. A run with no observer makes no event."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda.engine.drivers import Job

if TYPE_CHECKING:
    from rotonda.engine.plan import Router
    from rotonda.engine.run import Run
    from rotonda.engine.state import Values
    from rotonda.engine.task import Task

T = TypeVar("T")

# What makes an observer from a run's input, by the name of the module that asked to watch all runs.
FOR_EVERY_RUN: dict[str, Callable[[Any], Observer]] = {}


class Observer:
    """Watches one run. The hooks about a task may be called from that task's thread.

    What a hook reports has been committed, as far as the run's durability asks.
    """

    def nested(self, run: Run) -> Observer | None:
        """The observer for a subgraph's run that one of the tasks is starting."""
        return None

    # These wrap a job, so they can do I/O before and after it, or stop it by raising.

    def around_run(self, run: Run, job: Job[T]) -> Job[T]:
        return job

    def around_opening(self, run: Run, job: Job[T]) -> Job[T]:
        """Taking the input or the stored checkpoint, before the first step."""
        return job

    def around_attempt(self, task: Task, job: Job[T]) -> Job[T]:
        """One try of a node and its routers, with `task.input` and `task.context` set."""
        return job

    def around_router(self, task: Task, router: Router, state: Any, job: Job[T]) -> Job[T]:
        return job

    # These only take note.

    def repeated(self, run: Run) -> None:
        """The call was made before and has ended, so it runs nothing and has that result."""
        self.resumed(run)

    def resumed(self, run: Run) -> None:
        """The run goes on from a stored checkpoint."""

    def stepped(self, run: Run, ran: Sequence[Task]) -> None:
        """There is a new checkpoint. `ran` is empty for one that takes input or forks."""

    def went_ahead(self, run: Run, finished: Sequence[Task], state: Callable[[], Values]) -> None:
        """Eager tasks have finished before their branches met. `state` gives all that has been written so far."""

    def took_answers(self, run: Run) -> None:
        """The run has taken answers while other eager branches run. They are in its records, and not yet stored."""

    def passed(self, run: Run, ran: Sequence[Task]) -> None:
        """Eager branches have met, and this checkpoint is one of those before the last."""
        self.stepped(run, ran)

    def task_scheduled(self, task: Task) -> None:
        """`task.done` is already true if an earlier run finished it."""

    def task_ended(self, task: Task) -> None:
        """It finished or failed, or it paused in a step that failed."""

    def paused(self, run: Run, tasks: Sequence[Task]) -> None:
        """The run stops for these tasks' questions or, with no tasks, at a breakpoint."""

    def used(self, task: Task, model: str | None, provider: str | None, usage: Mapping[str, float]) -> None:
        """A running task has called a model."""

    def sent(self, task: Task, mode: str, data: Any) -> None:
        """A running task has something for the `custom`, `messages` or `tools` stream."""
