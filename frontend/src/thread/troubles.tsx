import { useApi } from "../hooks";
import { t } from "../language";
import { path } from "../router";
import type { Run, Thread } from "../types";
import { Link } from "../ui/Link";
import { Empty, Pending, Problem } from "../ui/states";
import type { Loaded } from "./useThread";

export function Missing({ id, loaded }: { id: string; loaded: Loaded }) {
  if (!loaded.found.data) return <Pending of={loaded.found} />;
  return (
    <Empty icon="search" title={t().noThread(id)}>
      <Link to={path(["studio"])}>{t().seeThreads}</Link>
    </Empty>
  );
}

/** A run can fail outside of any node, and then no step has its error. */
export function RunError({ thread, loaded }: { thread: Thread; loaded: Loaded }) {
  const runs = useApi<Run[]>(path(["threads", thread.thread_id, "runs"], { limit: 1 }), { version: loaded.version });
  const error = runs.data?.[0]?.error;
  const isOnNode = loaded.rows?.at(-1)?.step.visits.some((visit) => visit.status === "failed");
  return (
    <Problem
      error={error && !isOnNode ? new Error(`${t().lastRunFailed} ${error.error}: ${error.message}`) : undefined}
    />
  );
}
