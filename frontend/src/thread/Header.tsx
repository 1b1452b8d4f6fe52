import { useMemo } from "preact/hooks";
import { plural } from "../format";
import { useAction } from "../hooks";
import { Link, param, path, setQuery } from "../router";
import { useSession } from "../session";
import type { Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Problem, StatusBadge } from "../ui/states";
import { figuresOf, isCommitted, lineage, outcomeOf, type Row } from "./rows";
import { cancelRuns, useRunOn } from "./running";

export function Header(props: { thread: Thread; rows: Row[]; isPartial: boolean; refresh: () => void }) {
  const { thread, rows, refresh } = props;
  const mayRun = useSession().mayRun(thread.graph_id);
  const runOn = useRunOn(thread, refresh);
  const action = useAction();
  const latest = rows.at(-1);
  const tips = rows.filter((row) => !row.leaving.length);
  const outcome = latest && !isCommitted(latest) ? outcomeOf(latest.step.visits) : "done";
  const about = useMemo(() => {
    const branch = lineage(latest);
    return latest ? [`${props.isPartial ? "last " : ""}${plural(branch.length, "step")}`, ...figuresOf(branch)] : [];
  }, [latest, props.isPartial]);
  const button = (name: string, work: () => Promise<unknown>, look = "") => (
    <button type="button" class={look} disabled={action.busy} onClick={() => action.run(work)}>
      {name}
    </button>
  );
  return (
    <>
      <div class="heading">
        <h1 class="clip">{thread.thread_id}</h1>
        <StatusBadge status={thread.status} />
        <span class="muted grow about">{[thread.graph_id, ...about].filter(Boolean).join(" · ")}</span>
        {tips.length > 1 && !param("compare") && (
          <button
            type="button"
            onClick={() => setQuery({ compare: tips.at(-2)?.key, step: null, edit: null, pane: "state" })}
          >
            <Icon name="fork" /> Compare branches
          </button>
        )}
        {mayRun &&
          (thread.status === "busy" ? (
            button("Cancel run", () => cancelRuns(thread).then(refresh), "danger")
          ) : (
            <>
              <Link class="button" to={path(["studio", "start"], { graph: thread.graph_id, thread: thread.thread_id })}>
                New input
              </Link>
              {(outcome === "failed" || outcome === "scheduled") &&
                button(thread.status === "error" ? "Retry" : "Continue", runOn, "primary")}
            </>
          ))}
      </div>
      <Problem error={action.error} />
    </>
  );
}
