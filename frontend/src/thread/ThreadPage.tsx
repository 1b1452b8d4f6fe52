import { useEffect, useMemo } from "preact/hooks";
import { openSubgraphs } from "../graph/GraphView";
import { t } from "../language";
import { param, setQuery, useTitle } from "../router";
import { useSession } from "../session";
import type { Thread } from "../types";
import { Empty, Pending } from "../ui/states";
import { Waterfall } from "../waterfall/Waterfall";
import { Comparison } from "./Comparison";
import { Editor } from "./Editor";
import { Header } from "./Header";
import { Inspector } from "./Inspector";
import { findRow, forkPointOf, type Row, rootOf, unfold } from "./rows";
import { useRunOn } from "./running";
import { enter } from "./Tasks";
import { ThreadGraph } from "./ThreadGraph";
import { Timeline } from "./Timeline";
import { Missing, RunError } from "./troubles";
import { type Loaded, useThread } from "./useThread";

function Panes({ thread, loaded, roots }: { thread: Thread; loaded: Loaded; roots: Row[] }) {
  const mayRun = useSession().mayRun(thread.graph_id);
  const runOn = useRunOn(thread, loaded.refresh);
  const open = param("open");
  const rows = useMemo(() => unfold(roots, open ? openSubgraphs() : []), [roots, open]);
  const [wanted, compared] = [param("step"), param("compare")];
  const latest = roots.at(-1);
  const chosen = findRow(rows, wanted) ?? latest;
  const edited = param("edit") && mayRun && chosen && forkPointOf(chosen);
  const other = findRow(roots, compared);

  const { earlier, paging, loadEarlier } = loaded;
  const isBeyond = [wanted, compared].some((key) => key && earlier && key < earlier);
  useEffect(() => {
    if (isBeyond && !paging.busy && !paging.error) loadEarlier(1000);
  });

  if (!chosen || !latest) return <Empty icon="clock" title={t().noSteps} />;
  const pane = param("pane") || "timeline";
  return (
    <>
      <div class="segments narrow">
        {Object.entries(t().panes).map(([id, name]) => (
          <button key={id} type="button" aria-pressed={pane === id} onClick={() => setQuery({ pane: id })}>
            {name}
          </button>
        ))}
      </div>
      <div class="panes" data-pane={pane}>
        <Timeline rows={rows} chosen={chosen} compared={other} paging={earlier ? loaded : undefined} />
        <ThreadGraph thread={thread} rows={rows} chosen={chosen} isPartial={Boolean(earlier)} onPick={enter} />
        {pane === "waterfall" && (
          <Waterfall thread={thread} roots={roots} chosen={chosen} isPartial={Boolean(earlier)} />
        )}
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
        <section class="pane state" aria-label={t().panes.state} tabIndex={0}>
          {other ? (
            <Comparison thread={thread} rows={roots} one={other} other={rootOf(chosen)} />
          ) : edited ? (
            <Editor key={edited.key} thread={thread} row={edited} latest={latest} runOn={runOn} />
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

export function ThreadPage({ id }: { id: string }) {
  useTitle(id);
  const loaded = useThread(id);
  const { thread, rows } = loaded;
  if (!thread) return <Missing id={id} loaded={loaded} />;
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
