/** Which edge a route took. A `Send` or a `Command` may take one that the graph does not declare. */
import type { Drawing, Route, Traffic } from "../types";
import { type Line, labelOf, nameOf, ownEnds } from "./layout";

export type Traffics = Map<string, Pick<Traffic, "visits" | "left" | "routes">>;

type Way = Pick<Line, "from" | "to" | "label" | "conditional">;

/** Of the ways from one node: the one with the route's label, or if it has none, the only one to its target. */
function wayOf<T extends Way>(route: Route, ways: T[]): T | undefined {
  const leading = ways.filter((way) => way.conditional && way.to === route.target);
  const isOnly = route.label === null && new Set(leading.map((way) => way.label)).size === 1;
  return isOnly ? leading[0] : leading.find((way) => way.label === (route.label ?? ""));
}

function bySource<T extends Way>(ways: T[]): Map<string, T[]> {
  const found = new Map<string, T[]>();
  for (const way of ways) found.get(way.from)?.push(way) ?? found.set(way.from, [way]);
  return found;
}

export function withTimes(lines: Line[], traffic: Traffics | undefined) {
  const leaving = bySource(lines);
  return lines.map((line) => {
    const node = traffic?.get(line.from);
    const routes = node?.routes.filter((route) => wayOf(route, leaving.get(line.from) ?? []) === line) ?? [];
    return { ...line, times: line.conditional ? routes.reduce((sum, { count }) => sum + count, 0) : (node?.left ?? 0) };
  });
}

/** A node of the drawing or, for a subgraph, the one by which it is entered or left. */
function doorOf({ nodes, edges }: Drawing, id: string, side: "target" | "source"): string | undefined {
  const inside = (other: string) => other.startsWith(`${id}:`);
  const ids = nodes.map((node) => node.id).filter((other) => other === id || inside(other));
  const own = edges.filter((edge) => inside(edge.source) && inside(edge.target));
  const terminal = `${id}:${side === "target" ? "__start__" : "__end__"}`;
  return ids.includes(terminal) ? terminal : (ids.find((each) => !own.some((edge) => edge[side] === each)) ?? ids[0]);
}

export function withTakenEdges(drawing: Drawing, traffic: Traffics | undefined): Drawing {
  const leaving = bySource(
    drawing.edges.map((edge) => ({
      ...ownEnds(edge.source, edge.target),
      label: labelOf(edge),
      conditional: Boolean(edge.conditional),
    })),
  );
  const taken = [...(traffic ?? [])].flatMap(([from, { routes }]) =>
    routes.flatMap((route) => {
      const ways = leaving.get(from) ?? [];
      const isPlain = (way: Way) => !way.conditional && [way.to, "__end__"].includes(route.target);
      if (wayOf(route, ways) || (route.label === null && ways.some(isPlain))) return [];
      const to = from.slice(0, -nameOf(from).length) + route.target;
      const [source, target] = [doorOf(drawing, from, "source"), doorOf(drawing, to, "target")];
      return source && target ? { source, target, data: route.label, conditional: true } : [];
    }),
  );
  return { ...drawing, edges: [...drawing.edges, ...taken] };
}
