/** Which tasks are running. The trail has only what is stored, and nothing is stored when a task starts. */
import { isObject, type Json, type Step, type Visit } from "../types";

type Tasks = Map<string, { node: string; hasEnded: boolean }>;

/** What the stream has told of the current run's tasks: by namespace and id, in the order in which they began. */
export class Activity {
  private readonly told = new Map<string, Tasks>();
  /** The stream was read from the run's start, so a task that it has not named has not begun. */
  private isWhole = false;

  take(event: string, namespace: string, data: Json) {
    if (event === "metadata" || event === "gap") {
      this.told.clear();
      this.isWhole = event === "metadata";
    } else if (event === "tasks" && isObject(data)) {
      const tasks: Tasks = this.told.get(namespace) ?? new Map();
      tasks.set(String(data.id), { node: String(data.name), hasEnded: "result" in data });
      this.told.set(namespace, tasks);
    }
  }

  /** The steps of a thread that is being run, with the running tasks of the newest one marked as such. */
  mark(steps: Step[], namespace = ""): Step[] {
    const last = steps.at(-1);
    if (!last || last.checkpoint_id) return steps;
    const tasks = this.told.get(namespace);
    const isRunning = ({ id, status, pauses }: Visit) => {
      const isAsking = status === "paused" && pauses.some((pause) => !pause.answered && !pause.expired);
      if (status === "done" || isAsking) return false;
      const task = tasks?.get(id);
      // The trail may not have its end yet.
      return task ? !task.hasEnded || status === "scheduled" : !(tasks && this.isWhole);
    };
    const running = (visit: Visit): Visit => ({
      ...visit,
      status: "running",
      subgraphs: visit.subgraphs.map((trail) => ({ ...trail, steps: this.mark(trail.steps, trail.namespace) })),
    });
    const visits = last.visits.map((visit) => (isRunning(visit) ? running(visit) : visit));
    const mayBeAhead = visits.some((visit) => visit.kind === "node" && visit.status === "done");
    return [
      ...steps.slice(0, -1),
      { ...last, visits: [...visits, ...(tasks && mayBeAhead ? ahead(steps, tasks) : [])] },
    ];
  }
}

/** The running tasks of eager branches that have got ahead of the last checkpoint, which the trail lacks. */
function ahead(steps: Step[], tasks: Tasks): Visit[] {
  const stepOf = new Map(steps.flatMap((step) => step.visits.map((visit) => [visit.id, step])));
  const all = [...tasks];
  // Nothing runs when a checkpoint is made, so what began before one is over, even if no end was streamed.
  const since = all.slice(all.findLastIndex(([id]) => stepOf.get(id)?.checkpoint_id) + 1);
  return since.filter(([id, task]) => !task.hasEnded && !stepOf.has(id)).map(([id, task]) => begun(id, task.node));
}

const begun = (id: string, node: string): Visit => ({
  ...{ id, node, kind: "node", status: "running", started_at: null, seconds: 0, attempts: 1, usage: {} },
  ...{ wrote: [], goto: [], routes: [], escalated: false, error: null, frames: [], warnings: [], lost: {} },
  ...{ pauses: [], subgraphs: [], calls: [], tries: [] },
});
