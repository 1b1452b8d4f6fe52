/** Tasks and calls as a tree of times, and the path through them that the run had to wait for. */
import { type Stretch, stretchOf } from "../thread/figures";
import { innerRows, nameOf, type Row } from "../thread/rows";
import type { Call, Outcome, Visit } from "../types";

export interface Span {
  id: string;
  name: string;
  kind: "node" | "task" | Call["kind"];
  status: Outcome | Call["status"];
  /** Each time that it ran. */
  parts: (Stretch & { status: string })[];
  usage: Visit["usage"];
  row: Row;
  call?: Call;
  /** For a node: which of the others it had to wait for, by id, or else all that have a lower `rank`. */
  follows?: string[] | null;
  rank?: number;
  children: Span[];
  isOnPath?: boolean;
}

const startOf = (span: Span) => span.parts[0]?.start ?? Number.MAX_VALUE;
const endOf = (span: Span) => span.parts.at(-1)?.end ?? 0;
const byStart = (spans: Span[]) => spans.toSorted((one, other) => startOf(one) - startOf(other));

function callSpans(row: Row, calls: Call[]): Span[] {
  const spans = new Map<string | null, Span>();
  for (const call of calls) {
    const { id, name, kind, status, usage } = call;
    spans.set(id, { id, name, kind, status, usage, row, call, parts: [{ ...stretchOf(call), status }], children: [] });
  }
  return [...spans.values()].filter((span) => !spans.get(span.call?.caller_id ?? null)?.children.push(span));
}

function visitSpan(row: Row, visit: Visit, rank: number): Span {
  const { id, status, usage, follows } = visit;
  return {
    ...{ id, status, usage, row, name: nameOf(visit) },
    ...(visit.kind === "task" ? { kind: "task" } : { kind: "node", follows, rank }),
    parts: visit.tries.map((each) => ({ ...stretchOf(each), status: each.status })),
    children: byStart([...callSpans(row, visit.calls), ...spansOf(innerRows(row, visit))]),
  };
}

/** In the order in which they began, which under the eager schedule is not that of the steps. */
export function spansOf(rows: Row[]): Span[] {
  return byStart(
    rows.flatMap((row, rank) => {
      const ofKind = (kind: string) =>
        row.step.visits.filter((visit) => visit.kind === kind).map((visit) => visitSpan(row, visit, rank));
      const [nodes, tasks] = [ofKind("node"), ofKind("task")];
      const [only, other] = nodes;
      return only && !other ? { ...only, children: byStart([...only.children, ...tasks]) } : [...nodes, ...tasks];
    }),
  );
}

/** From the one that ended last, back each time to whichever it waited for longest; and so within each of those. */
export function markLongestPath(spans: Span[]): Span[] {
  const ids = new Set(spans.map((span) => span.id));
  const waitedFor = (span: Span, other: Span) => {
    if (span.follows?.every((id) => ids.has(id))) return span.follows.includes(other.id);
    return span.rank === undefined || other.rank === undefined ? endOf(other) <= startOf(span) : other.rank < span.rank;
  };
  let later: Span | undefined;
  for (const span of spans.toSorted((one, other) => endOf(other) - endOf(one))) {
    if (!span.parts.length || (later && !waitedFor(later, span))) continue;
    later = span;
    span.isOnPath = true;
    markLongestPath(span.children);
  }
  return spans;
}

export const flattened = (spans: Span[], depth = 0): [Span, number][] =>
  spans.flatMap((span) => [[span, depth], ...flattened(span.children, depth + 1)]);
