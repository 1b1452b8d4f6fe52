import { useEffect } from "preact/hooks";
import { Store } from "./store";

/** Where the server is mounted. This script is at `studio/static/` below it. */
export const BASE = new URL("../..", import.meta.url).pathname.replace(/\/$/, "");

export type Query = Record<string, string | number | null | undefined>;

export const address = new Store(new URL(location.href));
addEventListener("popstate", () => address.set(new URL(location.href)));

/** A path from its parts, each escaped, with the entries of the query that have a value. */
export function path(parts: string[], query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `${BASE}/${parts.map(encodeURIComponent).join("/")}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // typed by hand, with a bare percent sign
  }
}

export const segments = () => address.value.pathname.slice(BASE.length).split("/").filter(Boolean).map(decoded);
export const param = (name: string) => address.value.searchParams.get(name) ?? "";
export const withQuery = (changes: Query) =>
  path(segments(), { ...Object.fromEntries(address.value.searchParams), ...changes });

export function go(to: string) {
  history.pushState(null, "", to);
  address.set(new URL(location.href));
  scrollTo(0, 0);
}

let pendingWrite: number | undefined;

/** Changes the view in place. The address bar follows a moment later, as browsers limit how often it may. */
export function setQuery(changes: Query) {
  const next = new URL(withQuery(changes), location.href);
  address.set(next);
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(() => address.value === next && history.replaceState(null, "", next), 60);
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Rotonda`;
  }, [title]);
}
