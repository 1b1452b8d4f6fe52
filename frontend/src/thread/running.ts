import { api } from "../api";
import { mayDrop } from "../forms/unsent";
import { path, type Query, setQuery } from "../router";
import { Store, useStore } from "../store";
import type { JsonObject, Run, Thread } from "../types";

/** What a run has to stream for the page to follow it. */
export const LIVE = { stream_mode: ["tasks", "messages-tuple"], stream_subgraphs: true };

export interface Breakpoints {
  nodes: string[];
  toggle: (node: string) => void;
}

const STORED_AS = "rotonda.breakpoints";
const breakpoints = new Store<[graph: string, node: string][]>(JSON.parse(sessionStorage.getItem(STORED_AS) ?? "[]"));

/** They belong to this tab, and apply to the runs that it starts. */
export function useBreakpoints(graph: string): Breakpoints {
  const all = useStore(breakpoints);
  const toggle = (node: string) => {
    const others = all.filter((each) => each[0] !== graph || each[1] !== node);
    breakpoints.set(others.length < all.length ? others : [...all, [graph, node]]);
    sessionStorage.setItem(STORED_AS, JSON.stringify(breakpoints.value));
  };
  return { nodes: all.filter(([owner]) => owner === graph).map(([, node]) => node), toggle };
}

/** Another step closes the editor, and the forms of the questions that wait. */
export function showStep(step: string | null, more?: Query) {
  if (mayDrop()) setQuery({ step, edit: null, ...more });
}

/** Retries, goes on, answers or forks; and then follows the new run. */
export type RunOn = (how?: JsonObject) => Promise<void>;

export function useRunOn(thread: Thread, refresh: () => void): RunOn {
  const { nodes } = useBreakpoints(thread.graph_id ?? "");
  return async (how) => {
    await api(path(["threads", thread.thread_id, "continue"]), { ...LIVE, interrupt_before: nodes, ...how });
    setQuery({ step: null, edit: null, compare: null, key: null, branch: null });
    refresh();
  };
}

/** For a button that the run's next state replaces or enables again: a double click is one press. */
export const once = (press: () => void) => (event: MouseEvent) => event.detail < 2 && press();

export const cancelRuns = ({ thread_id }: Thread) => api<Run>(path(["runs", "cancel"]), { thread_id });
