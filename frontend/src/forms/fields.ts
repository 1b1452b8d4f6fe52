/** The fields of a form, from a schema, the value that it starts with, and what has been entered since. */
import { label, t } from "../language";
import { isObject, type Json, type Schema } from "../types";
import { typable } from "./numbers";
import { ANYTHING, bare, constantsOf, holds, isDecimal, type Resolved, resolve, schemaOf } from "./schema";

/** Typed text, or the positions of what is picked. For a list, the numbers of its items. */
export type Entry = string | number[];
export type Entries = Record<string, Entry>;

type Kind =
  "text" | "number" | "choice" | "choices" | "lines" | "message" | "json" | "fixed" | "group" | "list" | "union";

export interface Field {
  id: string;
  /** Its key in its parent's value, or its position. */
  name: string;
  title: string;
  kind: Kind;
  required: boolean;
  schema: Resolved;
  initial: Json | undefined;
  entry: Entry;
  /** The person has changed it, or a part of it. */
  changed: boolean;
  choices: { value: Json; title: string }[];
  /** Its choices begin with an empty one. */
  hasBlank: boolean;
  fields: Field[];
}

export interface Options {
  initial?: Json;
  title?: string;
  /** `messages` takes one new message. */
  isInput?: boolean;
}

interface Place extends Options {
  id: string;
  name: string;
  required: boolean;
  /** The classes around it, since a schema may refer to itself. */
  within: string[];
}

const MOST_ITEMS = 50;

export const choiceName = (choice: Json) =>
  typeof choice === "boolean" ? (choice ? t().yes : t().no) : label(String(choice));

function choicesOf(schema: Resolved, root: Schema): Field["choices"] | undefined {
  const options = schema.options.length ? schema.options.map((option) => resolve(option, root)) : [schema];
  if (!options.every(constantsOf)) return;
  return options.flatMap((option) =>
    (constantsOf(option) ?? [])
      .filter((value) => value !== null)
      .map((value, _, all) => ({
        value,
        title: (option !== schema && all.length === 1 && option.title) || choiceName(value),
      })),
  );
}

function optionName(option: Resolved): string {
  const tag = Object.values(option.properties ?? {}).find((part) => part.const !== undefined)?.const ?? option.const;
  if (option.title) return option.title;
  if (tag !== undefined) return choiceName(tag);
  if (option.name) return label(option.name);
  return option.type === "object" && !option.properties
    ? "JSON"
    : (t().types[String(option.type)] ?? t().types.other ?? "");
}

function kindOf(schema: Resolved, { name, initial, within, isInput }: Place, root: Schema): Kind {
  const choices = choicesOf(schema, root);
  if (choices) return schema.const !== undefined && !schema.nullable && within.length ? "fixed" : "choice";
  if (schema.type === "number" || schema.type === "integer" || isDecimal(schema)) return "number";
  if (schema.options.length) return "union";
  if (schema.type === "string") return "text";
  if (schema.type === "array") {
    if (name === "messages" && within.length === 1) return isInput ? "message" : "json";
    const [item, items] = [resolve(schema.items ?? {}, root), Array.isArray(initial) ? initial : []];
    const fitting = items.every((each) => holds(schema.items ?? {}, each, root));
    if (choicesOf(item, root) && fitting && new Set(items.map(bare)).size === items.length) return "choices";
    if (item.type === "string" && fitting && items.every((each) => /^.*\S.*$/.test(String(each)))) return "lines";
    return isTyped(item) && items.length <= MOST_ITEMS ? "list" : "json";
  }
  const isEndless = !initial && within.filter((each) => each && each === schema.name).length > 1;
  return Object.keys(schema.properties ?? {}).length && !isEndless ? "group" : "json";
}

const isTyped = (schema: Resolved) =>
  Boolean(schema.type || schema.properties || schema.options.length || constantsOf(schema));

function firstEntry({ kind, initial, choices }: Pick<Field, "kind" | "initial" | "choices">): Entry {
  const items = initial === undefined || initial === null ? [] : [initial].flat();
  if (kind === "choice" || kind === "choices") {
    return items.map((item) => choices.findIndex(({ value }) => value === bare(item)));
  }
  if (kind === "list") return items.map((_, at) => at);
  if (initial === undefined || initial === null || kind === "message") return "";
  if (kind === "number") return typable(String(initial));
  return kind === "json" ? JSON.stringify(initial, null, 2) : items.join("\n");
}

/** An optional union needs an empty choice, if one of its options is a value without anything being typed. */
const canBeLeftOut = ({ schema, required }: Pick<Field, "schema" | "required">, root: Schema) =>
  (!required || schema.nullable) &&
  schema.options
    .map((option) => resolve(option, root))
    .some((option) => option.properties || option.const !== undefined);

export function describe(root: Schema, id: string, entries: Entries, options: Options = {}): Field {
  function visit(given: Schema, place: Place): Field {
    let schema = resolve(given, root);
    const initial = place.initial === undefined ? schema.default : place.initial;
    const isSet = initial !== undefined && initial !== null;
    const { name, required } = place;
    const isOwnTitle = schema.title && schema.title.toLowerCase() !== name.replaceAll("_", " ").toLowerCase();
    const title = place.title ?? (isOwnTitle ? (schema.title ?? "") : label(name));
    if (isSet && !holds(given, initial, root)) schema = resolve(schemaOf(initial), root);
    if (!isTyped(schema)) schema = { ...schema, ...resolve(ANYTHING, root) };

    const kind = kindOf(schema, { ...place, initial }, root);
    const choices =
      kind === "union"
        ? schema.options.map((option, value) => ({ value, title: optionName(resolve(option, root)) }))
        : (choicesOf(kind === "choices" ? resolve(schema.items ?? {}, root) : schema, root) ?? []);
    const field = { id: place.id, name, title, kind, required, schema, initial, choices };
    const matching = isSet ? schema.options.findIndex((option) => holds(option, initial, root)) : -1;
    const usual = canBeLeftOut(field, root) ? [] : [0];
    const first = kind !== "union" ? firstEntry(field) : matching < 0 ? usual : [matching];
    const entry = entries[place.id] ?? first;
    const within = [...place.within, schema.name ?? ""];
    const part = (of: Schema, step: string | number, own: Partial<Place>) =>
      visit(of, { id: `${place.id}/${JSON.stringify(step)}`, name: String(step), required: true, within, ...own });

    let fields: Field[] = [];
    if (kind === "group") {
      fields = Object.entries(schema.properties ?? {}).map(([key, of]) =>
        part(of, key, {
          initial: isObject(initial) && Object.hasOwn(initial, key) ? initial[key] : undefined,
          required: schema.required?.includes(key) ?? false,
          isInput: place.isInput,
        }),
      );
    } else if (kind === "list") {
      fields = (entry as number[]).map((number, at) =>
        part(schema.items ?? {}, number, {
          name: String(at),
          title: `${title} ${at + 1}`,
          initial: Array.isArray(initial) ? initial[number] : undefined,
        }),
      );
    } else if (kind === "union" && entry.length) {
      const [at = 0] = entry as number[];
      const own = { name, title, initial: at === matching ? initial : undefined };
      fields = [part(schema.options[at] ?? {}, at, own)];
    }
    const changed = String(entry) !== String(first) || fields.some((each) => each.changed);
    return { ...field, entry, changed, fields, hasBlank: kind === "choice" || !usual.length };
  }
  return visit(root, { id, name: id, required: true, within: [], ...options });
}

/** The deepest field that a path into the value leads to. Steps that name no field, such as a union's class, are passed. */
export function fieldAt(field: Field, path: (string | number)[]): Field {
  const [first] = field.fields;
  if (field.kind === "union" && first) return first.kind === "fixed" ? field : fieldAt(first, path);
  for (const [at, step] of path.entries()) {
    const part = field.fields.find((each) => each.name === String(step) && each.kind !== "fixed");
    if (part) return fieldAt(part, path.slice(at + 1));
  }
  return field;
}
