import { useMemo } from "preact/hooks";
import { GraphView } from "../graph/GraphView";
import { useApi } from "../hooks";
import { t } from "../language";
import { path } from "../router";
import { useSession } from "../session";
import type { Shape, Thread, Visit } from "../types";
import { Empty, Pending } from "../ui/states";
import { trafficOf } from "./figures";
import { checkpointOf, namesOf, outcomeOf, type Row, rootOf, visitsOf, visitsUpTo, warningsOf } from "./rows";
import { useBreakpoints } from "./running";

const nodesOf = (row: Row) => row.step.visits.flatMap((visit) => namesOf(visit).map((name) => row.prefix + name));

function marksOf(row: Row) {
  const visits = visitsUpTo(row);
  const now = new Map<string, Visit[]>();
  const add = (id: string, visit: Visit) => now.get(id)?.push(visit) ?? now.set(id, [visit]);
  for (const [id, visit, { prefix }] of visitsOf([row])) {
    add(prefix + visit.node, visit);
    if (id !== prefix + visit.node) add(id, { ...visit, status: "failed" }); // its handler took over
  }
  const warned = visits.flatMap(([id, visit]) => warningsOf(visit).map((text) => [id, text] as const));
  return {
    traffic: trafficOf(visits),
    current: nodesOf(row),
    states: new Map([...now].map(([id, group]) => [id, outcomeOf(group)])),
    warnings: new Map(warned),
  };
}

interface Props {
  thread: Thread;
  rows: Row[];
  chosen: Row;
  isPartial: boolean;
  onPick: (row: Row) => void;
}

export function ThreadGraph(props: Props) {
  const { thread, rows, chosen } = props;
  const shape = useApi<Shape | null>(
    path(["threads", thread.thread_id, "shape"], { at: checkpointOf(rootOf(chosen)) }),
  );
  const breakpoints = useBreakpoints(thread.graph_id ?? "");
  const mayRun = useSession().mayRun(thread.graph_id);
  const marks = useMemo(() => marksOf(chosen), [chosen]);
  const everTaken = useMemo(() => trafficOf(visitsOf(rows.filter((row) => !row.outer)), true), [rows]);
  /** Each click goes one visit further back, and then round again. */
  const pick = (id: string) => {
    const visits = rows.filter((row) => nodesOf(row).includes(id));
    const before = visits.findLast((row) => rows.indexOf(row) < rows.indexOf(chosen));
    const picked = before ?? visits.at(-1);
    if (picked) props.onPick(picked);
  };
  const notes = [
    shape.data?.version && `${t().version} ${shape.data.version}`,
    props.isPartial && t().countsArePartial,
  ];
  return (
    <section class="pane graph" aria-label={t().graph}>
      {shape.data ? (
        <GraphView
          drawing={shape.data.graph}
          {...marks}
          everTaken={everTaken}
          breakpoints={mayRun ? breakpoints : undefined}
          onPick={pick}
        />
      ) : shape.data === null ? (
        <Empty icon="fork" title={t().noShape}>
          <p>{t().noShapeHelp}</p>
        </Empty>
      ) : (
        <Pending of={shape} />
      )}
      <p class="caption muted">{notes.filter(Boolean).join(" · ")}</p>
    </section>
  );
}
