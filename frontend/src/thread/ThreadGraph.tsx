import { useMemo } from "preact/hooks";
import { GraphView } from "../graph/GraphView";
import { useApi } from "../hooks";
import { path, setQuery } from "../router";
import { useSession } from "../session";
import type { Shape, Thread, Visit } from "../types";
import { Empty, Pending } from "../ui/states";
import { checkpointOf, outcomeOf, type Row, rootOf, trafficOf, visitsOf, visitsUpTo, warningsOf } from "./rows";
import { useBreakpoints } from "./running";

const nodesOf = (row: Row) => row.step.visits.map((visit) => row.prefix + visit.node);

function marksOf(row: Row) {
  const visits = visitsUpTo(row);
  const now = new Map<string, Visit[]>();
  for (const [id, visit] of visitsOf([row])) now.get(id)?.push(visit) ?? now.set(id, [visit]);
  const warned = visits.flatMap(([id, visit]) => warningsOf(visit).map((text) => [id, text] as const));
  return {
    traffic: trafficOf(visits),
    current: nodesOf(row),
    states: new Map([...now].map(([id, group]) => [id, outcomeOf(group)])),
    warnings: new Map(warned),
  };
}

export function ThreadGraph(props: { thread: Thread; rows: Row[]; chosen: Row; isPartial: boolean }) {
  const { thread, rows, chosen } = props;
  const shape = useApi<Shape | null>(
    path(["threads", thread.thread_id, "shape"], { at: checkpointOf(rootOf(chosen)) }),
  );
  const breakpoints = useBreakpoints(thread.graph_id ?? "");
  const mayRun = useSession().mayRun(thread.graph_id);
  const marks = useMemo(() => marksOf(chosen), [chosen]);
  /** Each click goes one visit further back, and then round again. */
  const pick = (id: string) => {
    const visits = rows.filter((row) => nodesOf(row).includes(id));
    const before = visits.findLast((row) => rows.indexOf(row) < rows.indexOf(chosen));
    setQuery({ step: (before ?? visits.at(-1))?.key, edit: null });
  };
  const notes = [
    shape.data?.version && `Version ${shape.data.version}`,
    props.isPartial && "Counts cover the loaded steps",
  ];
  return (
    <section class="pane graph" aria-label="Graph">
      {shape.data ? (
        <GraphView drawing={shape.data.graph} {...marks} breakpoints={mayRun ? breakpoints : undefined} onPick={pick} />
      ) : shape.data === null ? (
        <Empty icon="fork" title="No graph was stored with this step">
          <p>An imported thread gets one when it next runs.</p>
        </Empty>
      ) : (
        <Pending of={shape} />
      )}
      <p class="caption muted">{notes.filter(Boolean).join(" · ")}</p>
    </section>
  );
}
