"""Says at start-up which unfinished threads the graphs, as deployed, cannot continue."""

from __future__ import annotations

from rotonda.graph._face import UNFINISHED, problem_of
from rotonda.server._runs.services import Services, log

# A database may hold millions of threads, and has no index by graph.
_MOST_LISTED = 5000
_MOST_CHECKED = 200  # for each graph


async def warn_of_stranded_threads(services: Services) -> None:
    """One thread at a time, so that requests go on beside it and the server can stop."""
    saver = services.saver
    try:
        newest = await services.call(
            lambda: [*saver.threads(status=UNFINISHED, newest_first=True, limit=_MOST_LISTED)]
        )
    except Exception:
        log.exception("The unfinished threads could not be checked.")
        return
    for name, graph in services.graphs.ready.items():
        ids = [thread.thread_id for thread in newest if thread.graph in services.graphs.names_of(name)][
            :_MOST_CHECKED
        ]
        found = [problem for each in ids if (problem := await services.call(problem_of, graph, saver, each))]
        if found:
            log.warning(
                "The graph %r cannot continue %d of its %d newest unfinished threads, such as %r. %s "
                "To list them all: rotonda check %s=MODULE:GRAPH --threads --db DATABASE",
                *(name, len(found), len(ids), *found[0], name),
            )
