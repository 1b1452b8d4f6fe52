/** From the fields of a form to JSON. What was not changed goes back exactly as it came. */
import { t } from "../language";
import { isObject, type Json } from "../types";
import type { Field } from "./fields";
import { isExact, mayBeRounded, readNumber, spaced } from "./numbers";
import { isDecimal } from "./schema";

/** What is wrong, by the id of its field. Texts are made when they are shown, so they follow the language. */
export type Problems = Map<string, () => string>;

export interface Reader {
  problems: Problems;
  /** A refusal needs no more than its schema does, and that allows an empty text or list. */
  isRefusal?: boolean;
}

type Value = Json | undefined;

function fail({ id }: Field, { problems }: Reader, why: () => string): undefined {
  if (!problems.has(id)) problems.set(id, why);
}

const emptyOf = ({ kind }: Field): Value =>
  kind === "text" ? "" : ["lines", "list", "choices"].includes(kind) ? [] : undefined;

/** A field that had a value is sent as empty, since leaving it out would bring its default back. */
function emptied(field: Field, reader: Reader): Value {
  if (field.initial === undefined) return;
  if (field.initial === null) return null;
  const empty = emptyOf(field);
  if (field.schema.nullable && !Array.isArray(empty)) return null;
  return empty ?? fail(field, reader, () => t().required);
}

/** What stands for a field that has to be sent, and was left empty. */
function demanded(field: Field, reader: Reader): Value {
  const empty = emptyOf(field);
  if (field.schema.nullable) return null;
  if (field.kind === "group") return record(field, reader);
  const [option] = field.fields;
  if (field.kind === "union" && option) return readRequired(option, reader);
  if (empty !== undefined && (reader.isRefusal || Array.isArray(empty))) return empty;
  return fail(field, reader, () => t().required);
}

export function readRequired(field: Field, reader: Reader): Value {
  const value = read(field, reader);
  return value === undefined ? demanded(field, reader) : value;
}

function record(group: Field, reader: Reader): Json {
  const parts = group.fields.map((part) => [part.name, (part.required ? readRequired : read)(part, reader)]);
  const given = Object.fromEntries(parts.filter(([, value]) => value !== undefined));
  return { ...(isObject(group.initial) && group.initial), ...given };
}

const isBlank = (field: Field): boolean =>
  field.kind === "fixed" ||
  (field.kind === "group" || field.kind === "union" ? field.fields.every(isBlank) : !field.entry.length);

function number(field: Field, reader: Reader): Value {
  const isInteger = field.schema.type === "integer";
  const reading = readNumber(String(field.entry), isInteger);
  if (isDecimal(field.schema) && !/\d/.test(String(field.entry))) return String(field.entry);
  if (!reading) return fail(field, reader, () => t().notANumber);
  if ("either" in reading)
    return fail(field, reader, () => t().ambiguous(...(reading.either.map(shown) as [string, string])));
  if (isDecimal(field.schema) && (typeof field.initial === "string" || !isExact(reading.plain))) return reading.plain;
  const value = Number(reading.plain);
  if (isInteger && !Number.isInteger(value)) return fail(field, reader, () => t().notWhole);
  return isExact(reading.plain) ? value : fail(field, reader, () => t().tooManyDigits);
}

/** One of two readings, without the zeros that made them look alike. */
export const shown = (plain: string) => spaced(String(Number(plain)));

/** Undefined for what is to be left out. */
export function read(field: Field, reader: Reader): Value {
  const { kind, entry, fields, choices } = field;
  if (kind === "fixed") return field.initial ?? field.schema.const;
  const exactly = (value: Value) => (mayBeRounded(value) ? fail(field, reader, () => t().tooManyDigits) : value);
  if (!field.changed) return exactly(field.initial);
  if (kind === "group") return isBlank(field) && field.schema.nullable ? emptied(field, reader) : record(field, reader);
  if (kind === "union") {
    const [option] = fields;
    if (!option) return emptied(field, reader);
    const isTagged = option.kind === "fixed" || option.kind === "group";
    if (!isTagged && isBlank(option) && field.schema.nullable) return emptied(field, reader);
    return readRequired(option, reader);
  }
  if (typeof entry !== "string") {
    if (!entry.length) return emptied(field, reader);
    if (kind === "list") return fields.map((item) => readRequired(item, reader) ?? null);
    const picked = entry.map((at) => choices[at]?.value ?? null);
    return kind === "choice" ? picked[0] : picked;
  }
  if (!entry.trim()) return emptied(field, reader);
  if (kind === "number") return number(field, reader);
  if (kind === "lines") return entry.split("\n").filter((line) => line.trim());
  if (kind === "message") return [{ role: "user", content: entry }];
  try {
    return kind === "json" ? exactly(JSON.parse(entry)) : entry;
  } catch {
    return fail(field, reader, () => t().badJson);
  }
}

/** Only the keys that were changed, for a thread that keeps the others. */
export function readChanges(root: Field, reader: Reader): Value {
  if (root.kind !== "group") return readRequired(root, reader);
  return record(
    { ...root, initial: undefined, fields: root.fields.filter((each) => each.changed || each.required) },
    reader,
  );
}
