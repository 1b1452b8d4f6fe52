/** From a JSON Schema to the fields of a form, and from what was typed back to JSON. */
import { label } from "../language";
import { isObject, type Json, type Schema } from "../types";

export interface Field {
  /** Its name in the form. */
  id: string;
  name: string;
  title: string;
  kind: "text" | "number" | "choice" | "lines" | "message" | "group" | "json";
  required: boolean;
  schema: Schema;
  choices: Json[];
  fields: Field[];
}

const DEEPEST = 4; // a schema may refer to itself

/** Without references, and without the `null` of an optional value. */
function resolve(schema: Schema, root: Schema): Schema {
  const { $ref, anyOf, oneOf, ...own } = schema;
  if ($ref) return { ...root.$defs?.[$ref.split("/").pop() ?? ""], title: undefined, description: undefined, ...own };
  const options = (anyOf ?? oneOf ?? []).filter((option) => option.type !== "null");
  if (options.length === 1 && options[0]) return { ...resolve(options[0], root), ...own };
  if (options.length && options.every((option) => option.const !== undefined || option.enum)) {
    return { ...own, enum: options.flatMap((option) => option.enum ?? [option.const ?? null]) };
  }
  return options.some((option) => option.type === "string") ? { ...own, type: "string" } : own;
}

function kindOf(schema: Schema, name: string, root: Schema): Field["kind"] {
  const type = [schema.type].flat().find((each) => each !== "null");
  if (schema.enum || schema.const !== undefined || type === "boolean") return "choice";
  if (type === "string") return "text";
  if (type === "number" || type === "integer") return "number";
  if (type === "array" && resolve(schema.items ?? {}, root).type === "string" && !schema.items?.anyOf) return "lines";
  if (type === "array" && name === "messages") return "message";
  return Object.keys(schema.properties ?? {}).length ? "group" : "json";
}

export function describe(root: Schema, rootName: string, { lenient = false } = {}): Field {
  const visit = (given: Schema, trail: string[], required: boolean): Field => {
    const schema = resolve(given, root);
    const name = trail.at(-1) ?? "";
    const found = kindOf(schema, name, root);
    const kind = found === "group" && trail.length > DEEPEST ? "json" : found;
    const needs = (key: string) => required && (schema.required ?? []).includes(key);
    const choices = schema.enum ?? (schema.const === undefined ? [true, false] : [schema.const]);
    const entries = kind === "group" ? Object.entries(schema.properties ?? {}) : [];
    const fields = entries.map(([key, part]) => {
      const field = visit(part, [...trail, key], needs(key));
      return lenient && trail.length === 1 ? { ...field, required: false } : field;
    });
    const isOwnTitle = schema.title && schema.title.toLowerCase() !== name.replaceAll("_", " ").toLowerCase();
    const title = isOwnTitle && trail.length > 1 ? (schema.title ?? "") : label(name);
    return { id: JSON.stringify(trail), name, title, kind, required, schema, choices, fields };
  };
  return visit(root, [rootName], true);
}

/** A schema for editing a value that came without one. */
export function schemaOf(value: Json): Schema {
  if (isObject(value)) {
    const properties = Object.fromEntries(Object.entries(value).map(([name, part]) => [name, schemaOf(part)]));
    return { type: "object", properties, default: value };
  }
  if (Array.isArray(value)) {
    const isLines = value.length && value.every((item) => typeof item === "string" && /^[^\n]+$/.test(item));
    return { default: value, ...(isLines && { type: "array", items: { type: "string" } }) };
  }
  return { type: value === null ? undefined : typeof value, default: value };
}

/** Undefined for what was left empty, unless it was filled in at first. */
export function read(field: Field, data: FormData): Json | undefined {
  if (field.kind === "group") {
    const entries = field.fields
      .map((part) => [part.name, read(part, data)])
      .filter(([, value]) => value !== undefined);
    return entries.length ? Object.fromEntries(entries) : undefined;
  }
  const text = String(data.get(field.id) ?? "").replaceAll("\r\n", "\n");
  if (field.kind === "text") return text || (typeof field.schema.default === "string" ? "" : undefined);
  if (!text.trim()) return field.schema.default === null ? null : undefined;
  if (field.kind === "number") return Number(text);
  if (field.kind === "choice") return field.choices[Number(text)];
  if (field.kind === "lines") return text.split("\n").filter(Boolean);
  return field.kind === "message" ? [{ role: "user", content: text }] : JSON.parse(text);
}

/** A form's handler. The button that was pressed counts as one of its fields. */
export const onSubmit = (take: (data: FormData) => void) => (event: SubmitEvent) => {
  event.preventDefault();
  take(new FormData(event.currentTarget as HTMLFormElement, event.submitter));
};
