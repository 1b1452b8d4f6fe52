import { EventSourceParserStream } from "eventsource-parser/stream";
import { t } from "./language";
import { Store } from "./store";
import type { Json, JsonObject } from "./types";

const KEY = "rotonda.key";

export const offline = new Store(false);
export const needsKey = new Store(false);

export const storedKey = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

// Other tabs follow: one with the key that was given up loses it, and none goes on under an old name.
const tabs = new BroadcastChannel(KEY);
let followed = storedKey();
function follow() {
  if (storedKey() === followed) return;
  followed = storedKey();
  location.reload();
}
addEventListener("storage", follow);
tabs.addEventListener("message", ({ data: givenUp }) => {
  if (sessionStorage.getItem(KEY) === givenUp) sessionStorage.removeItem(KEY);
  follow();
});

export function storeKey(key: string | null, remember = false) {
  if (!key) tabs.postMessage(storedKey());
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
  if (key) (remember ? localStorage : sessionStorage).setItem(KEY, key);
  location.reload();
}

/** A status of 0 means that the server was not reached. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly body: JsonObject,
  ) {
    super(String(body.detail ?? `The server answered with status ${status}.`));
  }

  get isPassing() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

async function send(url: string, body?: unknown, signal?: AbortSignal, headers = {}): Promise<Response> {
  const key = storedKey();
  const response = await fetch(url, {
    method: body === undefined ? "GET" : "POST",
    headers: { "Content-Type": "application/json", ...(key && { "X-Api-Key": key }), ...headers },
    body: JSON.stringify(body),
    cache: "no-store",
    signal,
  }).catch(() => null);
  signal?.throwIfAborted();
  const error = response?.ok
    ? null
    : new ApiError(
        response?.status ?? 0,
        response ? await response.json().catch(() => ({})) : { detail: t().unreachable },
      );
  offline.set(error?.isPassing ?? false);
  if (error?.status === 401) needsKey.set(true);
  if (error || !response) throw error;
  return response;
}

/** With the same one, a request whose reply was lost can be sent again, and counts once. */
export const idempotency = () => ({ "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") });

/** A GET, or with a body a POST. */
export async function api<T>(url: string, body?: unknown, signal?: AbortSignal, headers = {}): Promise<T> {
  const response = await send(url, body, signal, headers);
  return response.status === 204 ? (undefined as T) : response.json();
}

/** Server-sent events, read through `fetch` because `EventSource` cannot send a key. */
export async function listen(url: string, signal: AbortSignal, take: (name: string, data: Json) => void) {
  const { body } = await send(url, undefined, signal);
  if (!body) return;
  const events = body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  const reader = events.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    const { event, data } = next.value;
    if (event && data) take(event, JSON.parse(data));
  }
}
