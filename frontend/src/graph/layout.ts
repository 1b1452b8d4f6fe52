/** Places a drawing's nodes and edges. A node inside a subgraph has the id `outer:inner`. */
import dagre from "@dagrejs/dagre";
import type { Drawing, DrawnEdge } from "../types";

export interface Point {
  x: number;
  y: number;
}

/** `x` and `y` are its centre. */
export interface Box extends Point {
  id: string;
  width: number;
  height: number;
  kind: "node" | "terminal" | "closed" | "open";
}

export interface Line {
  points: Point[];
  label: string;
  labelAt: Point;
  conditional: boolean;
  /** The ends as the graph that owns the edge knows them: a node's id, and its target's name. */
  from: string;
  to: string;
}

export interface Layout {
  width: number;
  height: number;
  boxes: Box[];
  lines: Line[];
}

export const nameOf = (id: string) => id.slice(id.lastIndexOf(":") + 1);
export const isTerminal = (id: string) => ["__start__", "__end__"].includes(nameOf(id));
export const shownName = (id: string) => (isTerminal(id) ? nameOf(id).replaceAll("_", "") : nameOf(id));

/** The subgraphs around a node, outermost first. */
const around = (id: string) => [...id.matchAll(/:/g)].map((colon) => id.slice(0, colon.index));

export const labelOf = (edge: DrawnEdge) => (edge.data == null ? "" : String(edge.data));

export function ownEnds(source: string, target: string) {
  const depth = around(source).filter((outer) => target.startsWith(`${outer}:`)).length;
  return { from: around(source)[depth] ?? source, to: target.split(":")[depth] ?? target };
}

const textWidth = (text: string, perLetter: number) => Math.min(text.length, 26) * perLetter;

function sizeOf(id: string, kind: Box["kind"]) {
  if (kind === "terminal") return { width: 60, height: 26 };
  return { width: Math.max(112, textWidth(nameOf(id), 7.8) + (kind === "closed" ? 84 : 64)), height: 38 };
}

export function layOut(drawing: Drawing, open: string[], labelRoom: number): Layout {
  const graph = new dagre.graphlib.Graph({ compound: true, multigraph: true });
  graph.setGraph({ nodesep: 36, ranksep: 40, edgesep: 22, marginx: 24, marginy: 24 });
  const shownAs = (id: string) => around(id).find((outer) => !open.includes(outer)) ?? id;
  // dagre keeps nodes in plain objects, where a name such as "constructor" is taken.
  const key = (id: string) => `node ${id}`;
  const kinds = new Map<string, Box["kind"]>();
  for (const node of drawing.nodes) {
    const id = shownAs(node.id);
    for (const outer of around(id)) kinds.set(outer, "open");
    kinds.set(id, id !== node.id ? "closed" : isTerminal(id) ? "terminal" : "node");
  }
  for (const [id, kind] of kinds) {
    graph.setNode(key(id), kind === "open" ? {} : sizeOf(id, kind));
    const parent = around(id).at(-1);
    if (parent) graph.setParent(key(id), key(parent));
  }
  const lines = new Map<string, Omit<Line, "points" | "labelAt">>();
  for (const edge of drawing.edges) {
    const [source, target] = [shownAs(edge.source), shownAs(edge.target)];
    const ends = ownEnds(edge.source, edge.target);
    if (shownAs(ends.from) !== ends.from) continue; // inside a closed subgraph
    const label = labelOf(edge);
    const name = JSON.stringify([source, target, label, Boolean(edge.conditional)]);
    const width = textWidth(label, 6.6) + labelRoom;
    lines.set(name, { ...ends, label, conditional: Boolean(edge.conditional) });
    graph.setEdge(key(source), key(target), { width, height: label ? 18 : 1, labelpos: "c" }, name);
  }
  dagre.layout(graph);
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    boxes: [...kinds].map(([id, kind]) => withHeadroom({ ...graph.node(key(id)), id, kind })),
    lines: graph.edges().flatMap((edge) => {
      const { points, x, y } = graph.edge(edge);
      const line = lines.get(edge.name ?? "");
      if (!line) return [];
      return { ...line, labelAt: { x, y }, points: edge.v === edge.w ? loop(graph.node(edge.v), x) : points };
    }),
  };
}

/** An open subgraph has its name above its first node. */
const withHeadroom = (box: Box): Box => (box.kind === "open" ? { ...box, y: box.y - 7, height: box.height + 14 } : box);

function loop({ x, y, width }: Box, reach: number): Point[] {
  const side = x + width / 2;
  return [
    { x: side, y: y - 9 },
    { x: reach, y: y - 26 },
    { x: reach, y: y + 26 },
    { x: side, y: y + 9 },
  ];
}

/** A smooth path that is pulled towards each point between the ends. */
export function curve(points: Point[]): string {
  return points
    .map(({ x, y }, at) => {
      const next = points[at + 1];
      if (!at || !next) return `${at ? "L" : "M"}${x},${y}`;
      return `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
    })
    .join("");
}
