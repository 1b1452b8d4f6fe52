import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { t } from "./language";
import type { Info } from "./types";

export const Session = createContext<Pick<Info, "graphs" | "read_only" | "caller">>({
  graphs: [],
  read_only: true,
  caller: { identity: "", role: "viewer" },
});

/** What to offer. The server has the last word on each request. */
export function useSession() {
  const { graphs, read_only, caller } = useContext(Session);
  const serves = (graph: string | null) => !read_only && graphs.includes(graph ?? "");
  const mayRun = (graph: string | null) => serves(graph) && ["runner", "admin"].includes(caller.role);
  const mayAnswer = (graph: string | null) => serves(graph) && caller.role !== "viewer";
  const whyNoAnswer = (graph: string | null) => {
    if (read_only) return t().isReadOnly;
    return caller.role === "viewer" ? t().isViewer : t().notServed(graph ?? "?");
  };
  const mayReplay = caller.role === "admin" && graphs.length > 0;
  return {
    caller,
    graphs,
    mayReplay,
    readOnly: read_only,
    runnable: graphs.filter(mayRun),
    mayRun,
    mayAnswer,
    whyNoAnswer,
  };
}
