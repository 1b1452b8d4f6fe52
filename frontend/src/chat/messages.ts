/** A branch's messages, and the fork that sends one of them again. */
import { api } from "../api";
import { useApi } from "../hooks";
import { t } from "../language";
import { path } from "../router";
import { blocksOf, isText } from "../thread/Conversation";
import { checkpointOf, innerRows, isCommitted, type Row } from "../thread/rows";
import { type Diff, isObject, type Json, type JsonObject, type Trail } from "../types";

/** A list without a reducer for messages may hold them as text, or as pairs of role and text. */
function asMessage(item: Json): JsonObject {
  if (isObject(item)) return item;
  const [role = null, content = null] = Array.isArray(item) ? item : ["user", item];
  return { role, content };
}

const storedIn = (diff: Diff | undefined): Json[] => blocksOf(diff?.values?.messages);

/** The latest step of the subgraph that is under way at `row`, if there is just one. */
function innermost(row: Row): Row | undefined {
  const [only, other] = isCommitted(row) ? [] : row.step.visits.filter((visit) => visit.subgraphs.length);
  const last = only && !other ? innerRows(row, only).at(-1) : undefined;
  return last && (innermost(last) ?? last);
}

/** `coming` are those that an agent in a subgraph has added, and has yet to hand back. */
export function useMessages(threadId: string, tip: Row | undefined) {
  const at = (row: Row | undefined) => (row ? path(["threads", threadId, "diff"], { new: checkpointOf(row) }) : null);
  const [own, inner] = [useApi<Diff>(at(tip)), useApi<Diff>(at(tip && innermost(tip)))];
  const messages = storedIn(own.data).map(asMessage);
  const known = new Set(messages.map(({ id }) => id));
  const theirs = storedIn(inner.data).map(asMessage);
  const isShared = theirs.some(({ id }) => id && known.has(id));
  const coming = isShared ? theirs.filter(({ id }) => !known.has(id)) : [];
  return { messages, coming, diff: own, isStale: own.stale || inner.stale };
}

/** The checkpoints at which the branch up to `tip` took an input, the latest first. */
async function* inputsUpTo(threadId: string, tip: Row) {
  let [wanted, before]: (string | null)[] = [checkpointOf(tip), null];
  do {
    const page: Trail = await api(path(["threads", threadId, "trail"], { before, replies: "false" }));
    for (const step of page.steps.toReversed()) {
      if (!wanted || step.checkpoint_id !== wanted) continue;
      if (step.visits.some((visit) => visit.kind === "input" || visit.kind === "update")) yield wanted;
      wanted = step.parent_id;
    }
    before = page.earlier;
  } while (wanted && before);
}

function withText(item: Json, text: string): Json {
  if (!isObject(item)) return Array.isArray(item) ? [item[0] ?? null, text] : text;
  const others = blocksOf(item.content).filter((block) => !isText(block));
  return { ...item, content: others.length ? [{ type: "text", text }, ...others] : text };
}

/** An edit of the step that took the message in, so that all else in that input stays as it was. */
export async function forkFor(threadId: string, tip: Row, message: JsonObject, place: number, text: string) {
  for await (const checkpoint_id of inputsUpTo(threadId, tip)) {
    const diff = await api<Diff>(path(["threads", threadId, "diff"], { new: checkpoint_id }));
    const stored = storedIn(diff);
    const at = message.id ? stored.findIndex((each) => asMessage(each).id === message.id) : place;
    const item = stored[at];
    if (item === undefined) break;
    const isAddedHere = diff.changes.some(({ path: [key, index] }) => key === "messages" && (index ?? at) === at);
    if (isAddedHere) return { checkpoint_id, values: { messages: [...stored.slice(0, at), withText(item, text)] } };
  }
  throw new Error(t().notFromInput);
}
