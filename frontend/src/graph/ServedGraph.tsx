import { useApi } from "../hooks";
import { path } from "../router";
import { useBreakpoints } from "../thread/running";
import type { Shape } from "../types";
import { GraphView } from "./GraphView";

export const useServedShape = (graph: string) => useApi<Shape>(graph ? path(["shape"], { graph_id: graph }) : null);

/** A graph that has yet to run, to set breakpoints on. */
export function ServedGraph({ graph }: { graph: string }) {
  const shape = useServedShape(graph).data;
  const breakpoints = useBreakpoints(graph);
  return shape ? <GraphView drawing={shape.graph} breakpoints={breakpoints} /> : null;
}
