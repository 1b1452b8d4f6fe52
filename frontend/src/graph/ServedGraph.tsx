import { useMemo } from "preact/hooks";
import { useApi } from "../hooks";
import { path } from "../router";
import { useBreakpoints } from "../thread/running";
import type { Overview, Shape } from "../types";
import { GraphView } from "./GraphView";

export const useServedShape = (graph: string) => useApi<Shape>(graph ? path(["assistants", graph, "shape"]) : null);

/** A graph that has yet to run, to set breakpoints on. Its latest threads show where its Sends go. */
export function ServedGraph({ graph }: { graph: string }) {
  const shape = useServedShape(graph).data;
  const past = useApi<Overview>(graph ? path(["overview"], { graph_id: graph, limit: 10 }) : null);
  const everTaken = useMemo(() => new Map(past.stale ? [] : past.data?.nodes), [past.data, past.stale]);
  const breakpoints = useBreakpoints(graph);
  return shape ? <GraphView drawing={shape.graph} everTaken={everTaken} breakpoints={breakpoints} /> : null;
}
