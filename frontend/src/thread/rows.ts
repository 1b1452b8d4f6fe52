/** A thread's steps as the rows of a timeline, and what a branch of them adds up to. */
import { duration, money, plural } from "../format";
import type { Outcome, Step, Traffic, Visit } from "../types";

export interface Row {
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

/** The checkpoint that only receives an input is left out: the step after it shows that input. */
export function toRows(steps: Step[], prefix = "", outer?: Row): Row[] {
  const byId = new Map<string | null, Row | undefined>();
  const rows: Row[] = [];
  for (const step of steps) {
    const parent = byId.get(step.parent_id);
    const key = step.checkpoint_id ?? `${step.parent_id}.next`;
    const row = { key, step, prefix, parent, outer, lane: outer?.lane ?? 0, passing: [], leaving: [] };
    byId.set(key, step.source === "input" ? parent : row);
    if (step.source !== "input") rows.push(row);
  }
  return rows;
}

/** The steps of the subgraphs that one task of a row ran. */
export const innerRows = (row: Row, visit: Visit): Row[] =>
  visit.subgraphs.flatMap((trail) => toRows(trail.steps, `${row.prefix}${visit.node}:`, row));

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
      .filter((visit) => open.includes(row.prefix + visit.node))
      .flatMap((visit) => unfold(innerRows(row, visit), open)),
  ]);
}

/** What has not finished in the newest step of a thread that is being run is running. */
export function markRunning(steps: Step[]): Step[] {
  const last = steps.at(-1);
  if (!last || last.checkpoint_id) return steps;
  const running = (visit: Visit): Visit => ({
    ...visit,
    status: "running",
    subgraphs: visit.subgraphs.map((trail) => ({ ...trail, steps: markRunning(trail.steps) })),
  });
  const visits = last.visits.map((visit) => (visit.status === "done" ? visit : running(visit)));
  return [...steps.slice(0, -1), { ...last, visits }];
}

/** From the start to `row`, in its own graph. */
export function lineage(row: Row | undefined): Row[] {
  const rows: Row[] = [];
  for (let at = row; at; at = at.parent) rows.push(at);
  return rows.reverse();
}

/** Every task of these rows with its node's id, those of subgraphs included. */
export function visitsOf(rows: Row[]): [string, Visit][] {
  return rows.flatMap((row) =>
    row.step.visits.flatMap((visit): [string, Visit][] => [
      [row.prefix + visit.node, visit],
      ...visitsOf(innerRows(row, visit)),
    ]),
  );
}

/** The tasks that had run when `row` ended. */
export function visitsUpTo(row: Row): [string, Visit][] {
  const before = (inner: Row): Row[] => (inner.outer ? [...before(inner.outer), ...lineage(inner.outer.parent)] : []);
  return visitsOf([...before(row), ...lineage(row)]);
}

export function trafficOf(visits: [string, Visit][]) {
  const traffic = new Map<string, Pick<Traffic, "visits" | "left" | "goto">>();
  visits.forEach(([id, visit], at) => {
    if (visit.status === "scheduled") return;
    const node = traffic.get(id) ?? { visits: 0, left: 0, goto: Object.create(null) };
    traffic.set(id, node);
    if (visit.kind !== "update") node.visits += 1;
    // An edit in a node's name chooses that node's route anew.
    const [nextId, next] = visits[at + 1] ?? [];
    if (visit.status !== "done" || (nextId === id && next?.kind === "update")) return;
    if (!visit.escalated) node.left += 1;
    for (const target of visit.goto.length ? visit.goto : ["__end__"]) node.goto[target] = (node.goto[target] ?? 0) + 1;
  });
  // An entrypoint has no step for its input, and a long thread may not have loaded it.
  if (!traffic.has("__start__")) traffic.set("__start__", { visits: 1, left: 1, goto: {} });
  return traffic;
}

export function warningsOf(visit: Visit): string[] {
  const lost = Object.entries(visit.lost).map(([key, items]) => `It dropped ${items} of the items in ${key}.`);
  return visit.warnings.length ? visit.warnings : lost;
}

const BY_URGENCY: Outcome[] = ["failed", "running", "paused", "scheduled"];
export const outcomeOf = (visits: Visit[]): Outcome =>
  BY_URGENCY.find((outcome) => visits.some((visit) => visit.status === outcome)) ?? "done";

/** Parallel tasks overlap, so a step takes from the first start to the last end. */
export function secondsOf({ visits }: Step): number {
  const timed = visits.filter((visit) => visit.started_at !== null);
  const first = timed.reduce((least, visit) => Math.min(least, visit.started_at ?? least), Number.POSITIVE_INFINITY);
  return timed.reduce((most, visit) => Math.max(most, (visit.started_at ?? first) - first + visit.seconds), 0);
}

/** Their time, and then whichever of tokens, cost and retries they have. */
export function figuresOf(rows: Row[]): string[] {
  const sum = <T>(items: T[], of: (item: T) => number | undefined) =>
    items.reduce((total, item) => total + (of(item) ?? 0), 0);
  // A task's usage includes that of its subgraphs.
  const usages = rows.flatMap((row) => row.step.visits.map((visit) => visit.usage));
  const used = (name: keyof Visit["usage"]) => sum(usages, (usage) => usage[name]);
  const tokens = used("input_tokens") + used("output_tokens");
  const retries = sum(visitsOf(rows), ([, visit]) => Math.max(visit.attempts - 1, 0));
  return [
    duration(sum(rows, (row) => secondsOf(row.step))),
    tokens ? plural(tokens, "token") : "",
    money(used("cost"), used("unpriced_calls")),
    retries ? plural(retries, "retry", "retries") : "",
  ].filter(Boolean);
}

export function titleOf({ step }: Row): string {
  if (step.source === "update") return "Edit";
  if (step.source === "fork") return "Fork";
  const nodes = step.visits.filter((visit) => visit.kind === "node" || visit.kind === "input");
  return [...new Set(nodes.map((visit) => (visit.kind === "input" ? "Input" : visit.node)))].join(", ") || "Step";
}
