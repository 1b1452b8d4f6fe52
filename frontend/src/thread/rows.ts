/** A thread's steps as the rows of a timeline. */
import { t } from "../language";
import type { Outcome, Step, Visit } from "../types";

export interface Row {
  /** Branches can share a subgraph's first steps, so there it begins with the key of `outer`. */
  key: string;
  step: Step;
  /** `outer:` in a subgraph. */
  prefix: string;
  parent: Row | undefined;
  /** The row whose subgraph this step is in. */
  outer: Row | undefined;
  /** Its column in the tree of forks, and the columns that pass it or that start from it. */
  lane: number;
  passing: number[];
  leaving: number[];
}

export const isCommitted = (row: Row) => row.step.checkpoint_id !== null;
export const checkpointOf = (row: Row) => row.step.checkpoint_id ?? row.step.parent_id ?? "";
export const rootOf = (row: Row): Row => (row.outer ? rootOf(row.outer) : row);

export const tipsOf = (rows: Row[]) => rows.filter((row) => !row.leaving.length);
export const isInput = (row: Row) => row.step.visits.some((visit) => visit.kind === "input");

/** A task's node, and then its error handler if that took over. */
export const namesOf = (visit: Visit) => [...new Set([...visit.tries.map((each) => each.node), visit.node])];
export const nameOf = (visit: Visit) =>
  namesOf(visit)
    .map((name, at) => (at ? t().errorHandler : name))
    .join(" → ");
export const idOf = (row: Row, visit: Visit) => row.prefix + (visit.tries[0]?.node ?? visit.node);

/** A step that was unfinished when its key was made may have been committed since. */
export function findRow(rows: Row[], key: string): Row | undefined {
  const own = key.slice(key.lastIndexOf("/") + 1);
  return (
    rows.find((row) => row.key === key) ??
    rows.findLast((row) => row.key.endsWith(`/${own}`)) ??
    rows.find((row) => `${row.step.parent_id}.next` === own)
  );
}

/** Where a fork of `row` starts. An unfinished step has no checkpoint, and shows the state of the one before. */
export const forkPointOf = (row: Row) => (isCommitted(row) ? row : row.parent);

/** The checkpoint that only receives an input is left out: the step after it shows that input. */
export function toRows(steps: Step[], prefix = "", outer?: Row): Row[] {
  const byId = new Map<string | null, Row | undefined>();
  const rows: Row[] = [];
  for (const step of steps) {
    const parent = byId.get(step.parent_id);
    const own = step.checkpoint_id ?? `${step.parent_id}.next`;
    const key = outer ? `${outer.key}/${own}` : own;
    const row = { key, step, prefix, parent, outer, lane: outer?.lane ?? 0, passing: [], leaving: [] };
    byId.set(own, step.source === "input" ? parent : row);
    if (step.source !== "input") rows.push(row);
  }
  return rows;
}

/** The steps of the subgraphs that one task of a row ran. */
export const innerRows = (row: Row, visit: Visit): Row[] =>
  visit.subgraphs.flatMap((trail) => toRows(trail.steps, `${idOf(row, visit)}:`, row));

/** Gives each branch the first column that has been free since it forked. */
export function withLanes(rows: Row[]): Row[] {
  const places = new Map(rows.map((row, at) => [row, at]));
  const lastUse: number[] = [];
  rows.forEach((row, at) => {
    const from = (row.parent && places.get(row.parent)) ?? at - 1;
    const isFirstChild = row.parent && !row.parent.leaving.length;
    const free = isFirstChild ? (row.parent?.lane ?? 0) : lastUse.findIndex((last) => last < from);
    row.lane = free >= 0 && (lastUse[free] ?? -1) <= from ? free : lastUse.length;
    lastUse[row.lane] = at;
    row.parent?.leaving.push(row.lane);
    for (const passed of rows.slice(from + 1, at)) passed.passing.push(row.lane);
  });
  return rows;
}

/** With the steps of the open subgraphs, each after the step that ran it. */
export function unfold(rows: Row[], open: string[]): Row[] {
  return rows.flatMap((row) => [
    row,
    ...row.step.visits
      .filter((visit) => open.includes(idOf(row, visit)))
      .flatMap((visit) => unfold(innerRows(row, visit), open)),
  ]);
}

/** From the start to `row`, in its own graph. */
export function lineage(row: Row | undefined): Row[] {
  const rows: Row[] = [];
  for (let at = row; at; at = at.parent) rows.push(at);
  return rows.reverse();
}

export type Placed = [id: string, visit: Visit, row: Row];

/** Every task of these rows with its node's id, those of subgraphs included. */
export function visitsOf(rows: Row[]): Placed[] {
  return rows.flatMap((row) =>
    row.step.visits.flatMap((visit): Placed[] => [[idOf(row, visit), visit, row], ...visitsOf(innerRows(row, visit))]),
  );
}

/** The tasks that had run when `row` ended. */
export function visitsUpTo(row: Row): Placed[] {
  const before = (inner: Row): Row[] => (inner.outer ? [...before(inner.outer), ...lineage(inner.outer.parent)] : []);
  return visitsOf([...before(row), ...lineage(row)]);
}

export function warningsOf(visit: Visit): string[] {
  const lost = Object.entries(visit.lost).map(([key, items]) => t().dropped(items, key));
  return visit.warnings.length ? visit.warnings : lost;
}

const BY_URGENCY: Outcome[] = ["failed", "running", "paused", "cancelled", "scheduled"];
export const outcomeOf = (visits: Visit[]): Outcome =>
  BY_URGENCY.find((outcome) => visits.some((visit) => visit.status === outcome)) ?? "done";

/** Its tasks that go on without an answer: those that failed, were cancelled, or stand at a breakpoint. */
export const stalledIn = (row: Row | undefined): Visit[] =>
  (row && !isCommitted(row) ? row.step.visits : []).filter(
    (visit) =>
      visit.status !== "done" &&
      visit.kind === "node" &&
      visit.pauses.every((pause) => pause.answered || pause.expired),
  );

export function titleOf({ step }: Row): string {
  if (step.source === "update" || step.source === "fork") return t().titles[step.source];
  const named = (visit: Visit) => (visit.kind === "input" ? t().titles.input : nameOf(visit));
  const nodes = step.visits.filter((visit) => visit.kind === "node" || visit.kind === "input");
  return [...new Set(nodes.map(named))].join(", ") || t().titles.step;
}
