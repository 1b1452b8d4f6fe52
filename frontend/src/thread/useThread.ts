/** Keeps a thread up to date: its row by polling, and while it runs, its events by a stream. */
import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { api, listen } from "../api";
import { useAction, useApi } from "../hooks";
import { THREAD_FIELDS } from "../pages/Threads";
import { path } from "../router";
import { useSession } from "../session";
import { isObject, type Json, type Thread, type Trail } from "../types";
import { Activity } from "./activity";
import { blocksOf, textOf } from "./Conversation";
import { toRows, withLanes } from "./rows";

const PAGE = 100;

/** A message that is still being written. */
export interface Draft {
  id: string;
  text: string;
  /** Its tool calls so far. */
  calls: string;
  /** It ends with the id of the task that writes it, where the stream says so. */
  namespace: string | undefined;
}

function withChunk(drafts: Draft[], event: string, data: Json): Draft[] {
  const message = Array.isArray(data) ? data[0] : null;
  const isPiece = event === "messages" && isObject(message) && String(message.type).endsWith("Chunk");
  if (!isObject(message) || !(isPiece || event === "messages/partial")) return drafts;
  const id = String(message.id);
  const known = drafts.find((draft) => draft.id === id);
  const about = Array.isArray(data) && isObject(data[1]) ? data[1] : {};
  const pieces = blocksOf(message.tool_call_chunks).filter(isObject);
  const draft = {
    calls: (known?.calls ?? "") + pieces.map(({ name, args }) => `${name ? `\n${name} ` : ""}${args ?? ""}`).join(""),
    id,
    namespace: about.langgraph_checkpoint_ns?.toString(),
    text: (isPiece ? (known?.text ?? "") : "") + textOf(message.content),
  };
  if (!draft.text && !draft.calls) return drafts;
  return known ? drafts.map((each) => (each === known ? draft : each)) : [...drafts, draft];
}

function useEvents(id: string, wanted: boolean) {
  const [drafts, setDrafts] = useState<Draft[]>([]);
  const [events, setEvents] = useState(0);
  const [attempt, setAttempt] = useState(0);
  const activity = useMemo(() => new Activity(), [wanted]);
  useEffect(() => {
    if (!wanted) return; // the drafts stay, for a page to show what a stop cut off
    setDrafts([]);
    const abort = new AbortController();
    listen(path(["threads", id, "stream"], { stream_mode: "run_modes,eager_tasks" }), abort.signal, (name, data) => {
      const [event = "", ...namespace] = name.split("|");
      activity.take(event, namespace.join("|"), data);
      if (event.startsWith("messages")) setDrafts((old) => withChunk(old, event, data));
      else setEvents((seen) => seen + 1);
    })
      .catch(() => {}) // polling reports a server that is away
      .then(() => setTimeout(() => abort.signal.aborted || setAttempt(attempt + 1), 1000));
    return () => abort.abort();
  }, [id, wanted, attempt, activity]);
  return { drafts, events, activity };
}

/** The newest page takes the place of what it covers. If it does not reach what is known, it replaces all. */
function merge(known: Trail | undefined, newest: Trail): Trail {
  const from = newest.earlier;
  if (!known || !from || !known.steps.some((step) => step.checkpoint_id === from)) return newest;
  const older = known.steps.filter((step) => (step.checkpoint_id ?? step.parent_id ?? "") < from);
  return { ...known, steps: [...older, ...newest.steps] };
}

export type Loaded = ReturnType<typeof useThread>;

export function useThread(id: string) {
  const [isBusy, setBusy] = useState(false);
  const [acts, setActs] = useState(0);
  const { drafts, events, activity } = useEvents(id, !useSession().readOnly && isBusy);
  const found = useApi<Thread[]>(path(["threads", "search"]), {
    body: { ids: [id], select: THREAD_FIELDS },
    every: isBusy ? 500 : 1500,
    version: events + acts,
  });
  const thread = found.data?.[0];
  useLayoutEffect(() => setBusy(thread?.status === "busy"), [thread]);

  // A running thread can commit steps without changing its row, so then each reading counts.
  const version = useMemo(() => (thread?.status === "busy" ? {} : JSON.stringify([thread, acts])), [thread, acts]);
  const trailAt = (before?: string | null, limit = PAGE) =>
    path(["threads", id, "trail"], { limit, before, replies: "false" });
  const newest = useApi<Trail>(thread?.state_updated_at ? trailAt() : null, { version });
  const [trail, setTrail] = useState<Trail>();
  useLayoutEffect(() => setTrail((known) => newest.data && merge(known, newest.data)), [newest.data]);

  const paging = useAction();
  const loadEarlier = (limit?: number) =>
    paging.run(async () => {
      const page = await api<Trail>(trailAt(trail?.earlier, limit));
      const joined = (known: Trail) => ({ ...page, steps: [...page.steps, ...known.steps] });
      setTrail((known) => (known && known.earlier === trail?.earlier ? joined(known) : known));
    });

  const steps = trail?.steps;
  // Each event has the trail read again, so these keep up with the activity.
  const rows = useMemo(
    () => steps && withLanes(toRows(isBusy ? activity.mark(steps) : steps)),
    [steps, isBusy, activity],
  );
  const refresh = () => setActs((before) => before + 1);
  return { found, thread, newest, rows, earlier: trail?.earlier, paging, loadEarlier, drafts, version, refresh };
}
