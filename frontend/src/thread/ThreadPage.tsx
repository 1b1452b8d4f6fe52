import { useEffect, useMemo } from "preact/hooks";
import { openSubgraphs } from "../graph/GraphView";
import { useApi } from "../hooks";
import { Link, param, path, setQuery, useTitle } from "../router";
import { useSession } from "../session";
import type { Run, Thread } from "../types";
import { Empty, Pending, Problem } from "../ui/states";
import { Comparison } from "./Comparison";
import { Editor } from "./Editor";
import { Header } from "./Header";
import { Inspector } from "./Inspector";
import { isCommitted, type Row, rootOf, unfold } from "./rows";
import { useRunOn } from "./running";
import { ThreadGraph } from "./ThreadGraph";
import { Timeline } from "./Timeline";
import { useThread } from "./useThread";

type Loaded = ReturnType<typeof useThread>;

const PANES = { timeline: "Timeline", graph: "Graph", state: "State" };

/** A step that was unfinished when its address was made may have been committed since. */
function find(rows: Row[], key: string): Row | undefined {
  return rows.find((row) => row.key === key) ?? rows.find((row) => `${row.step.parent_id}.next` === key);
}

function Panes({ thread, loaded, roots }: { thread: Thread; loaded: Loaded; roots: Row[] }) {
  const mayRun = useSession().mayRun(thread.graph_id);
  const runOn = useRunOn(thread, loaded.refresh);
  const open = param("open");
  const rows = useMemo(() => unfold(roots, open ? openSubgraphs() : []), [roots, open]);
  const [wanted, compared] = [param("step"), param("compare")];
  const latest = roots.at(-1);
  const chosen = find(rows, wanted) ?? latest;
  const other = find(roots, compared);

  const { earlier, paging, loadEarlier } = loaded;
  const isBeyond = [wanted, compared].some((key) => key && earlier && key < earlier);
  useEffect(() => {
    if (isBeyond && !paging.busy && !paging.error) loadEarlier(1000);
  });

  if (!chosen || !latest) return <Empty icon="clock" title="This thread has no steps yet" />;
  const pane = param("pane") || "timeline";
  return (
    <>
      <div class="segments narrow">
        {Object.entries(PANES).map(([id, name]) => (
          <button key={id} type="button" aria-pressed={pane === id} onClick={() => setQuery({ pane: id })}>
            {name}
          </button>
        ))}
      </div>
      <div class="panes" data-pane={pane}>
        <Timeline rows={rows} chosen={chosen} compared={other} paging={earlier ? loaded : undefined} />
        <ThreadGraph thread={thread} rows={rows} chosen={chosen} isPartial={Boolean(earlier)} />
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
        <section class="pane state" aria-label="State" tabIndex={0}>
          {other ? (
            <Comparison thread={thread} rows={roots} one={other} other={rootOf(chosen)} />
          ) : param("edit") && mayRun && isCommitted(chosen) && !chosen.outer ? (
            <Editor key={chosen.key} thread={thread} row={chosen} runOn={runOn} />
          ) : (
            <Inspector
              thread={thread}
              row={chosen}
              isLatest={rootOf(chosen) === latest}
              drafts={loaded.drafts}
              version={loaded.version}
              runOn={runOn}
            />
          )}
        </section>
      </div>
    </>
  );
}

/** A run can fail outside of any node, and then no step has its error. */
function RunError({ thread, loaded }: { thread: Thread; loaded: Loaded }) {
  const runs = useApi<Run[]>(path(["threads", thread.thread_id, "runs"], { limit: 1 }), { version: loaded.version });
  const error = runs.data?.[0]?.error;
  const isOnNode = loaded.rows?.at(-1)?.step.visits.some((visit) => visit.status === "failed");
  return (
    <Problem
      error={error && !isOnNode ? new Error(`The last run failed. ${error.error}: ${error.message}`) : undefined}
    />
  );
}

export function ThreadPage({ id }: { id: string }) {
  useTitle(id);
  const loaded = useThread(id);
  const { found, thread, rows } = loaded;
  if (!found.data) return <Pending of={found} />;
  if (!thread) {
    return (
      <Empty icon="search" title={`There is no thread ${id}`}>
        <Link to={path(["studio"])}>See the threads</Link>
      </Empty>
    );
  }
  return (
    <div class="thread">
      <Header thread={thread} rows={rows ?? []} isPartial={Boolean(loaded.earlier)} refresh={loaded.refresh} />
      {thread.status !== "busy" && (rows || !thread.state_updated_at) && <RunError thread={thread} loaded={loaded} />}
      {rows || !thread.state_updated_at ? (
        <Panes thread={thread} loaded={loaded} roots={rows ?? []} />
      ) : (
        <Pending of={loaded.newest} />
      )}
    </div>
  );
}
