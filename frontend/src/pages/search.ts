/** The search box's language, which is also how a row writes its metadata. */
import type { Json, Thread } from "../types";

const SET_BY_SERVER = ["graph_id", "assistant_id"];
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const KEY = String.raw`(${QUOTED}|[^\s="]+)\s*=`;
const ENTRY = new RegExp(String.raw`(?:^|\s)${KEY}\s*(${QUOTED}(?=\s|$)|.*?)(?=\s+${KEY}|\s*$)`, "g");

function unquoted(text: string): string {
  try {
    return text.startsWith('"') ? String(JSON.parse(text)) : text;
  } catch {
    return text;
  }
}

/** `R-10 customer=Acme Corp retries=2` is a part of the id and two entries of metadata. */
export function readSearch(text: string) {
  const entries = [...text.matchAll(ENTRY)].map(([, key = "", value = ""]) => [unquoted(key), unquoted(value)]);
  const metadata_text: Record<string, string> = Object.fromEntries(entries);
  return { metadata_text, id_contains: unquoted(text.replace(ENTRY, "").trim()) || null };
}

function written(key: string, value: Json): string {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const quoted = (part: string, needsIt: RegExp) => (needsIt.test(part) ? JSON.stringify(part) : part);
  return `${quoted(key, /[\s="]|^$/)}=${quoted(text, /^"|\s.*=|^$/s)}`;
}

export const labelsOf = ({ metadata }: Thread) =>
  Object.entries(metadata).flatMap(([key, value]) => (SET_BY_SERVER.includes(key) ? [] : written(key, value)));
