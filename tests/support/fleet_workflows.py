"""A user's own workflow, which Temporal's sandbox imports by name."""

from temporalio import workflow

from rotonda.fleet import run_graph


@workflow.defn
class Purchase:
    @workflow.run
    async def run(self, graph: str, thread_id: str) -> str:
        return (await run_graph(graph, {"amount": 9000, "gate": thread_id}, thread_id=thread_id))["decision"]
