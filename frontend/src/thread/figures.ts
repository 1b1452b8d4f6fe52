/** What steps add up to: time, usage, and the ways that they took. */
import { duration, money } from "../format";
import type { Traffics } from "../graph/routes";
import { t } from "../language";
import type { Route, Visit } from "../types";
import { namesOf, type Placed, type Row, visitsOf } from "./rows";

export interface Stretch {
  start: number;
  end: number;
}

export const stretchOf = ({ started_at, seconds }: { started_at: number; seconds: number }): Stretch => ({
  start: started_at,
  end: started_at + seconds,
});

/** The stretches in which anything ran, in order. */
export function merged(stretches: Stretch[]): Stretch[] {
  const found: Stretch[] = [];
  for (const { start, end } of stretches.toSorted((one, other) => one.start - other.start)) {
    const last = found.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else found.push({ start, end });
  }
  return found;
}

const sum = <T>(items: T[], of: (item: T) => number | undefined) =>
  items.reduce((total, item) => total + (of(item) ?? 0), 0);

/** Parallel tasks overlap, and the wait for a retry or an answer is not their time. */
export const secondsOf = (stretches: Stretch[]) => sum(merged(stretches), ({ start, end }) => end - start);

export function usageOf(usages: Visit["usage"][]): string[] {
  const used = (name: string) => sum(usages, (usage) => usage[name]);
  const tokens = used("input_tokens") + used("output_tokens");
  return [tokens ? t().tokenCount(tokens) : "", money(used("cost"), used("unpriced_calls"))].filter(Boolean);
}

const retriesOf = ({ tries }: Visit) =>
  tries.filter((each, at) => each.status === "failed" && tries[at + 1]?.node === each.node).length;

/** Their time, and then whichever of tokens, cost and retries they have. */
export function figuresOf(rows: Row[]): string[] {
  // A task's time and usage include those of its subgraphs.
  const own = rows.flatMap((row) => row.step.visits);
  const retries = sum(visitsOf(rows), ([, visit]) => retriesOf(visit));
  return [
    duration(secondsOf(own.flatMap((visit) => visit.tries.map(stretchOf)))),
    ...usageOf(own.filter((visit) => visit.kind !== "task").map((visit) => visit.usage)),
    ...(retries ? [t().retryCount(retries)] : []),
  ];
}

const only = (node: string, target: string): Route[] => [{ node, label: null, target, count: 1 }];

/** With `keepsAll`, also the routes that an edit has chosen otherwise. */
export function trafficOf(visits: Placed[], keepsAll = false): Traffics {
  const nodes = new Map<string, { visits: number; left: number; steps: [Row, Route[]][] }>();
  const nodeAt = (id: string) => {
    const node = nodes.get(id) ?? { visits: 0, left: 0, steps: [] };
    nodes.set(id, node);
    return node;
  };
  for (const [id, visit, row] of visits) {
    if (visit.kind === "update") {
      // It chooses anew for the nodes of the step before, or else stands in for a node that did not run.
      for (const name of new Set([visit.node, ...visit.routes.map((route) => route.node)])) {
        const [node, routes] = [nodeAt(row.prefix + name), visit.routes.filter((route) => route.node === name)];
        const [last] = node.steps.at(-1) ?? [];
        const isAnew = last?.key === row.parent?.key || row.parent?.step.source === "fork";
        if (isAnew && routes.length && !keepsAll) node.steps = node.steps.filter(([each]) => each !== last);
        if (!isAnew) node.left += 1;
        node.steps.push([row, routes]);
      }
    } else if (visit.status !== "scheduled") {
      const [node, isHandled] = [nodeAt(row.prefix + visit.node), namesOf(visit).length > 1];
      node.visits += 1;
      if (isHandled) nodeAt(id).visits += 1;
      if (isHandled) nodeAt(id).steps.push([row, only(id, visit.node)]);
      if (visit.status !== "done") continue;
      if (!visit.escalated) node.left += 1;
      node.steps.push([row, visit.routes.length ? visit.routes : only(id, "__end__")]);
    }
  }
  // An entrypoint has no step for its input, and a long thread may not have loaded it.
  if (!nodes.has("__start__")) nodes.set("__start__", { visits: 1, left: 1, steps: [] });
  return new Map([...nodes].map(([id, { steps, ...node }]) => [id, { ...node, routes: added(steps) }]));
}

function added(steps: [Row, Route[]][]): Route[] {
  const totals = new Map<string, Route>();
  for (const route of steps.flatMap(([, routes]) => routes)) {
    const key = JSON.stringify([route.label, route.target]);
    totals.set(key, { ...route, count: route.count + (totals.get(key)?.count ?? 0) });
  }
  return [...totals.values()];
}
